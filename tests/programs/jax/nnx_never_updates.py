"""The step computes its gradients, and never hands them to the optimizer.

expect: no-update
"""

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

x = np.random.default_rng(0).normal(size=(16, 4)).astype("float32")


def loss_of(model):
    return jnp.mean((model(x) - x) ** 2)


@nnx.jit
def train(model, optimizer):
    result = nnx.value_and_grad(loss_of)(model)  # cause
    # added: optimizer.update(model, result[1])
    return result[0]


model = nnx.Linear(4, 4, rngs=nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.sgd(0.05), wrt=nnx.Param)
print([float(train(model, optimizer)) for _ in range(24)])
