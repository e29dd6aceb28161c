"""A weight of the wrong size is converted on another line than the one that gave it its shape.

expect: layer-size
"""

import jax
import jax.numpy as jnp

up = jnp.full((12, 32), 0.1)
down = jnp.full((24, 4), 0.1)  # cause
# fixed: down = jnp.full((32, 4), 0.1)
weights = [one.astype("bfloat16") for one in (up, down)]
x = jnp.eye(8, 12, dtype="bfloat16")

print(jax.grad(lambda w: (jnp.tanh(x @ w[0]) @ w[1]).var())(weights)[1].shape)
