"""The gradients, and not the optimizer's updates, are added to the weights.

expect: divergence
mentions: up the slope
"""

import jax
import jax.numpy as jnp
import optax

x = jax.random.normal(jax.random.key(0), (32, 4))
weights = {"w": jnp.ones(4), "b": jnp.zeros(())}
optimizer = optax.adam(1e-2)
state = optimizer.init(weights)


@jax.jit
def step(weights, state):
    loss, gradients = jax.value_and_grad(lambda p: jnp.mean((x @ p["w"] + p["b"]) ** 2))(weights)
    _, state = optimizer.update(gradients, state)
    # fixed: updates, state = optimizer.update(gradients, state)
    weights = optax.apply_updates(weights, gradients)  # cause
    # fixed: weights = optax.apply_updates(weights, updates)
    return weights, state, loss


for _ in range(60):
    weights, state, loss = step(weights, state)
print(float(loss))
