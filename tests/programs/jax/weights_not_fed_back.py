"""The optimizer's state is carried from step to step, and the weights are not.

expect: dropped-update
mentions: weights; params
"""

import jax
import jax.numpy as jnp
import optax

x = jax.random.normal(jax.random.key(0), (16, 4))
params = {"w": jnp.zeros(4), "b": jnp.zeros(())}
optimizer = optax.adam(0.05)
state = optimizer.init(params)


@jax.jit
def train(params, state):
    loss, gradients = jax.value_and_grad(lambda p: jnp.mean((x @ p["w"] + p["b"] - 1) ** 2))(params)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(params, updates), state, loss


for _ in range(12):
    trained, state, loss = train(params, state)  # cause
    # fixed: params, state, loss = train(params, state)
print(float(loss))
