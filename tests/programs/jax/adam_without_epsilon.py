"""A feature is always 0, so its weight has no gradient, and Adam divides 0 by 0.

expect: non-finite-update
mentions: adam; eps=0
"""

import jax
import jax.numpy as jnp
import optax

x = jax.random.normal(jax.random.key(0), (16, 4)).at[:, 1].set(0)
weights = {"w": jnp.ones(4)}
optimizer = optax.adam(1e-2, eps=0.0)  # cause
# fixed: optimizer = optax.adam(1e-2)
state = optimizer.init(weights)


@jax.jit
def step(weights, state):
    loss, gradients = jax.value_and_grad(lambda p: jnp.mean((x @ p["w"]) ** 2))(weights)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(weights, updates), state, loss


for _ in range(5):
    weights, state, loss = step(weights, state)
print(float(loss))
