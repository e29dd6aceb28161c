"""Each point's offset from itself is 0, where JAX's norm has no derivative.

expect: non-finite-gradient
flags: --group E3 --input point --output invariant
"""

import jax
import jax.numpy as jnp


def energy(pos):
    offset = pos[:, None] - pos[None]
    length = jnp.linalg.norm(offset, axis=-1)  # cause
    # fixed: length = jnp.sqrt((offset**2).sum(-1) + 1e-12)
    return jnp.exp(-length).sum(1)


def build():
    return energy, (jax.random.normal(jax.random.key(0), (6, 3)),)
