"""A weight of the wrong size is put on a mesh, and the optimizer is the first to read it there.

expect: layer-size
"""

import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

mesh = Mesh(jax.devices(), "model")
up = jnp.full((12, 32), 0.1)
down = jnp.full((24, 4), 0.1)  # cause
# fixed: down = jnp.full((32, 4), 0.1)
weights = jax.device_put([up, down], NamedSharding(mesh, P(None, "model")))
optimizer = optax.sgd(0.01, momentum=0.9)
state = optimizer.init(weights)


@jax.jit
def step(weights, state, x):
    loss, gradients = jax.value_and_grad(lambda w: (jnp.tanh(x @ w[0]) @ w[1]).var())(weights)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(weights, updates), state, loss


print(step(weights, state, jnp.eye(8, 12))[2])
