"""On a mesh of two axes, one sample makes a root of zero inside `shard_map`.

expect: non-finite-gradient
mentions: step 12; sqrt
"""

import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

mesh = jax.make_mesh((2, 2), ("data", "model"))
rng = np.random.default_rng(0)


def put(array, *axes):
    return jax.device_put(array.astype("float32"), NamedSharding(mesh, P(*axes)))


@jax.shard_map(mesh=mesh, in_specs=(P(None, "model"), P("data")), out_specs=P())
def error(weight, x):
    squares = jax.lax.psum(jnp.square(x @ weight).sum(1), "model")
    lengths = jnp.sqrt(squares)  # cause
    # fixed: lengths = jnp.sqrt(squares + 1e-6)
    return jax.lax.pmean(jnp.square(lengths - 1).mean(), "data")


@jax.jit
def step(weight, x):
    loss, gradient = jax.value_and_grad(error)(weight, x)
    return weight - 0.01 * gradient, loss


weight = put(rng.normal(size=(6, 8)), None, "model")
with jax.set_mesh(mesh):
    for number in range(20):
        x = rng.normal(size=(8, 6))
        x[6] *= number != 12
        weight, loss = step(weight, put(x, "data"))
print(loss)
