"""Classes are counted up to the largest label, and the second batch lacks the last class.

expect: size-from-data
"""

import jax.numpy as jnp

seen = jnp.zeros(4)
for labels in jnp.array([[0, 3, 1, 2, 3], [0, 2, 1, 1, 0]]):
    counts = jnp.bincount(labels)  # cause
    # fixed: counts = jnp.bincount(labels, length=4)
    seen = seen + counts
print(seen)
