"""Each sample's noise level is lined up with the last axis of the images.

expect: wrong-rank
"""

import jax
import jax.numpy as jnp

levels = jnp.linspace(1, 0.1, 10)


@jax.jit
def fade(images, t):
    level = levels[t]  # cause
    # fixed: level = levels[t][:, None, None, None]
    return jnp.sqrt(level) * images


print(fade(jnp.ones((4, 6, 6, 3)), jnp.array([0, 7, 2, 5])).sum())
