"""Pixels are still bytes when they meet a convolution, which does not promote.

expect: dtype-mismatch
mentions: uint8; float32
"""

import jax
import jax.numpy as jnp
import numpy as np

kernel = jnp.ones((4, 1, 3, 3))
images = jnp.asarray(np.ones((2, 6, 6), "uint8"))  # cause
# fixed: images = jnp.asarray(np.ones((2, 6, 6), "uint8")) / 255
images = images[:, None]
print(jax.lax.conv(images, kernel, (1, 1), "SAME").shape)
