"""Noise is drawn for a full batch, and the last batch is shorter.

expect: fixed-batch
"""

import jax

BATCH = 4


@jax.jit
def jitter(key, x):
    noise = jax.random.normal(key, (BATCH, 2))  # cause
    # fixed: noise = jax.random.normal(key, x.shape)
    return x + 0.1 * noise


data = jax.random.uniform(jax.random.key(9), (7, 2))
for start in range(0, len(data), BATCH):
    print(jitter(jax.random.key(start), data[start : start + BATCH]))
