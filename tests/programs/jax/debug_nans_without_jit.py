"""With jax_debug_nans on, an op of the eager backward pass raises.

expect: non-finite-gradient
mentions: norm at 0
"""

import jax
import jax.numpy as jnp

jax.config.update("jax_debug_nans", True)


def energy(x):
    d = jnp.linalg.norm(x[:, None] - x[None], axis=-1)  # cause
    # fixed: d = jnp.sqrt(((x[:, None] - x[None]) ** 2).sum(-1) + 1e-9)
    return jnp.sum((d - 1) ** 2)


def step(x):
    return x - 0.01 * jax.grad(energy)(x)


x = jax.random.normal(jax.random.key(0), (5, 3))
for _i in range(5):
    x = step(x)
print(x.sum())
