"""An NNX model scales each series by the largest value in the whole batch.

expect: samples-mix
flags: --only samples-mix
"""

import numpy as np
import optax
from flax import nnx


class Model(nnx.Module):
    def __init__(self, rngs):
        self.inner, self.head = nnx.Linear(2, 8, rngs=rngs), nnx.Linear(8, 1, rngs=rngs)

    def __call__(self, series):
        series = series / abs(series).max()  # cause
        # fixed: series = series / abs(series).max((1, 2), keepdims=True)
        return self.head(nnx.relu(self.inner(series)).mean(1))


@nnx.jit
def step(model, optimizer, series, targets):
    optimizer.update(model, nnx.grad(lambda m: ((m(series) - targets) ** 2).mean())(model))


model, rng = Model(nnx.Rngs(0)), np.random.default_rng(0)
optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
for _ in range(3):
    step(model, optimizer, rng.random((6, 10, 2), "float32"), rng.random((6, 1), "float32"))
