"""Training pixels go to -1 to 1, and test pixels only to 0 to 1.

expect: split-scaling
mentions: other numbers
"""

import jax
import jax.numpy as jnp
import numpy as np

rng = np.random.default_rng(0)
pixels = rng.integers(256, size=(320, 16)).astype("float32")
y = (pixels[:, :8].mean(1) - pixels[:, 8:].mean(1)) / 40
train_x = pixels[:256] / 127.5 - 1
test_x = pixels[256:] / 255  # cause
# fixed: test_x = pixels[256:] / 127.5 - 1


def error(weights, x, y):
    return jnp.mean((x @ weights - y) ** 2)


step = jax.jit(lambda weights, x, y: weights - 0.3 * jax.grad(error)(weights, x, y))
weights = jnp.zeros(16)
for _ in range(4):
    for rows in rng.permutation(256).reshape(-1, 32):
        weights = step(weights, train_x[rows], y[rows])
print(jax.jit(error)(weights, test_x, y[256:]))
