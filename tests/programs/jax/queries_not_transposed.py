"""The heads are moved in front of the positions for the keys, but not for the queries.

expect: axis-order
"""

import jax
import jax.numpy as jnp


@jax.jit
def scores(x):
    batch, length, _ = x.shape
    q = jnp.tanh(x).reshape(batch, length, 3, 4)  # cause
    # fixed: q = jnp.tanh(x).reshape(batch, length, 3, 4).transpose(0, 2, 1, 3)
    k = jnp.sin(x).reshape(batch, length, 3, 4).transpose(0, 2, 3, 1)
    return q @ k


print(scores(jnp.ones((2, 7, 12))).shape)
