"""A port to JAX, whose SAME padding is on one side only where the stride is 2."""

import jax.numpy as jnp
import numpy as np
from jax import lax, nn

rng = np.random.default_rng(0)
shapes = [(4, 2, 3, 3), (5, 4, 3, 3), (3, 80), (2, 2, 8, 8)]
first, second, dense, images = (jnp.asarray(0.3 * rng.normal(size=shape)) for shape in shapes)
LAYOUT = ("NHWC", "HWIO", "NHWC")


def convolve(x, kernel, stride, padding):
    kernel = kernel.transpose(2, 3, 1, 0)
    return lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=LAYOUT)


x = nn.relu(convolve(images.transpose(0, 2, 3, 1), first, 1, "SAME"))
x = nn.relu(convolve(x, second, 2, "SAME"))  # cause
# fixed: x = nn.relu(convolve(x, second, 2, [(1, 1), (1, 1)]))
logits = x.transpose(0, 3, 1, 2).reshape(2, -1) @ dense.T
print(np.asarray(logits).round(4).tolist())
