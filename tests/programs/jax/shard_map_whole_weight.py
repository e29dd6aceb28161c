"""The columns of one weight are shared out, but each device gets all rows of the next.

expect: shape-mismatch
mentions: 32 to 16
"""

import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

if (shard_map := getattr(jax, "shard_map", None)) is None:
    from jax.experimental.shard_map import shard_map


def block(x, up, down):
    return jax.lax.psum(jnp.tanh(x @ up) @ down, "model")


mesh = Mesh(jax.devices(), "model")
split = shard_map(block, mesh=mesh, in_specs=(P(), P(None, "model"), P()), out_specs=P())  # cause
# fixed: split = shard_map(block, mesh=mesh, in_specs=(P(), P(None, "model"), P("model")),
# fixed:                   out_specs=P())
print(jax.jit(split)(jnp.ones((8, 12)), jnp.ones((12, 32)), jnp.ones((32, 4))).sum())
