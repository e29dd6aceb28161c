"""The size of a flattened image is written for 8 x 8, and these are 6 x 6.

expect: reshape-size
mentions: 64
"""

import jax
import jax.numpy as jnp


@jax.jit
def brightness(images):
    rows = images.reshape(len(images), 8 * 8)  # cause
    # fixed: rows = images.reshape(len(images), -1)
    return rows.mean(1)


print(brightness(jnp.ones((5, 6, 6))))
