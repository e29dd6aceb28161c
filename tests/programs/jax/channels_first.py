"""Images in PyTorch's layout go into a convolution that takes the channels last.

expect: axis-order
"""

import jax
import jax.numpy as jnp
import numpy as np

kernel = jnp.ones((3, 3, 3, 4))
layout = ("NHWC", "HWIO", "NHWC")


@jax.jit
def features(images):
    return jax.lax.conv_general_dilated(images, kernel, (1, 1), "SAME", dimension_numbers=layout)


pixels = np.ones((2, 3, 8, 10), "float32")
images = jnp.asarray(pixels) / 255  # cause
# fixed: images = jnp.asarray(pixels).transpose(0, 2, 3, 1) / 255
print(features(images).shape)
