"""The model is put into eval mode for each validation, and never back.

expect: wrong-mode
mentions: eval mode; dropout
"""

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

x = np.random.default_rng(0).normal(size=(16, 4)).astype("float32")
y = x.sum(1, keepdims=True)


class Net(nnx.Module):
    def __init__(self, rngs):
        self.body, self.head = nnx.Linear(4, 4, rngs=rngs), nnx.Linear(4, 1, rngs=rngs)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)

    def __call__(self, rows):
        return self.head(self.dropout(self.body(rows)))


def loss_of(model, rows, targets):
    return jnp.mean((model(rows) - targets) ** 2)


@nnx.jit
def train(model, optimizer, rows, targets):
    optimizer.update(model, nnx.grad(loss_of)(model, rows, targets))


model = Net(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.sgd(0.05), wrt=nnx.Param)
for _ in range(2):
    # added: model.train()
    for _ in range(5):
        train(model, optimizer, x[:8], y[:8])
    model.eval()  # cause
    print(float(loss_of(model, x[8:], y[8:])))
