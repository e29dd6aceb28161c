"""Two processes of JAX, with two devices each. The arguments are the rank and the port.

KIND says how the step is spread. FAULT spoils one sample of rank 1's at step 5.
"""

import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

KIND, FAULT = os.environ["KIND"].split(), os.environ["FAULT"]
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
rank, address = int(sys.argv[1]), f"127.0.0.1:{sys.argv[2]}"
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
mesh = Mesh(jax.devices(), "data")


def spread(array, *axes):
    return jax.make_array_from_process_local_data(NamedSharding(mesh, P(*axes)), array)


def error(weight, x):
    if "pairs" in KIND:  # a rank that repeated its own samples would make a NaN here
        x = x / jnp.abs(x[:4] - x[4:]).mean()
    if FAULT == "value":
        x = x / jnp.abs(x).sum(1, keepdims=True)  # value
    lengths = jnp.sqrt(jnp.square(x @ weight).sum(1))  # gradient
    loss = jnp.square(lengths - 1).mean()
    return jax.lax.pmean(loss, "data") if "map" in KIND else loss


if "map" in KIND:
    error = jax.shard_map(error, mesh=mesh, in_specs=(P(), P("data")), out_specs=P())


def step(weight, x):
    loss, gradient = jax.value_and_grad(error)(weight, x)
    return weight - 0.01 * (jax.lax.pmean(gradient, "data") if "pmap" in KIND else gradient), loss


weight = np.random.default_rng(0).normal(size=(6, 8)).astype("float32")
donated = (0,) * ("donated" in KIND)
if "pmap" in KIND:
    step, weight = jax.pmap(step, "data", donate_argnums=donated), np.stack([weight] * 2)
else:
    step = jax.jit(step, donate_argnums=donated)
    weight = spread(weight)
rng = np.random.default_rng(rank + 1)
for number in range(9):
    x = rng.normal(size=(4, 6)).astype("float32")
    x[1] *= not (FAULT in ("value", "gradient") and (rank, number) == (1, 5))
    weight, loss = step(weight, x.reshape(2, 2, -1) if "pmap" in KIND else spread(x, "data"))
    print(loss)
