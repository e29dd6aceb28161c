"""A sequence is pooled over its features, and not over its positions.

expect: wrong-axis
"""

import jax
import jax.numpy as jnp


@jax.jit
def classify(params, x):
    states = jnp.tanh(x @ params["encoder"])
    pooled = states.mean(axis=-1)  # cause
    # fixed: pooled = states.mean(axis=1)
    return pooled @ params["head"]


print(classify({"encoder": jnp.ones((3, 8)), "head": jnp.ones((8, 2))}, jnp.ones((4, 5, 3))))
