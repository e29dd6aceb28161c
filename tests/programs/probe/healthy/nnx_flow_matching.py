"""Flow matching: most of the target is noise that no model can predict."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

rngs = nnx.Rngs(0)
model = nnx.Sequential(nnx.Linear(3, 32, rngs=rngs), nnx.silu, nnx.Linear(32, 2, rngs=rngs))
optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)


def error(model, data, noise, time):
    between = time * data + (1 - time) * noise
    return jnp.mean((model(jnp.concatenate([between, time], 1)) - (data - noise)) ** 2)


@nnx.jit
def step(model, optimizer, *batch):
    loss, grads = nnx.value_and_grad(error)(model, *batch)
    optimizer.update(model, grads)
    return loss


for _ in range(150):
    data, noise = jnp.sign(jax.random.normal(rngs(), (64, 2))), jax.random.normal(rngs(), (64, 2))
    loss = step(model, optimizer, data, noise, jax.random.uniform(rngs(), (64, 1)))
