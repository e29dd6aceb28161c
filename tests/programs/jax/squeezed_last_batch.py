"""A bare squeeze makes a scalar of the last batch's one prediction.

expect: squeezed-batch
"""

import jax
import jax.numpy as jnp

weights = jnp.ones((3, 1))


@jax.jit
def predict(x):
    return (x @ weights).squeeze()  # cause
    # fixed: return (x @ weights).squeeze(1)


data = jnp.ones((9, 3))
print(jnp.concatenate([predict(data[start : start + 4]) for start in range(0, 9, 4)]))
