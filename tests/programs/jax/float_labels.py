"""Class labels are read as floats, and then used as indices.

expect: dtype-mismatch
mentions: float32
"""

import jax
import jax.numpy as jnp
import numpy as np

table = np.array([[0.5, 1.5, 0], [2.5, 0.5, 2], [1.0, 1.0, 1], [0.1, 0.2, 2]])
features = jnp.asarray(table[:, :2])
labels = jnp.asarray(table[:, 2])  # cause
# fixed: labels = jnp.asarray(table[:, 2], dtype=int)


@jax.jit
def loss(weights, x, y):
    scores = jax.nn.log_softmax(x @ weights)
    return -jnp.take_along_axis(scores, y[:, None], axis=1).mean()


print(loss(jnp.ones((2, 3)), features, labels))
