"""Each bias has the size of its layer's input.

expect: shape-mismatch
mentions: 16; 6
"""

import jax
import jax.numpy as jnp

layers = []
for key, before, after in zip(jax.random.split(jax.random.key(0)), (6, 16), (16, 3), strict=True):
    bias = jnp.zeros(before)  # cause
    # fixed: bias = jnp.zeros(after)
    layers.append((jax.random.normal(key, (before, after)), bias))
x = jnp.ones((5, 6))
for matrix, bias in layers:
    x = jnp.tanh(x @ matrix + bias)
print(x)
