"""The training step was written with the evaluation's flag.

expect: wrong-mode
mentions: eval mode; dropout
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

x = np.random.default_rng(0).normal(size=(16, 4)).astype("float32")
y = x.sum(1, keepdims=True)
key = jax.random.key(0)


class Net(nn.Module):
    @nn.compact
    def __call__(self, rows, train):
        return nn.Dense(1)(nn.Dropout(0.2, deterministic=not train)(nn.Dense(8)(rows)))


net = Net()
params = jax.jit(net.init, static_argnums=2)(key, x, False)


def loss_of(params, key):
    guess = net.apply(params, x[:8], train=False, rngs={"dropout": key})  # cause
    # fixed: guess = net.apply(params, x[:8], train=True, rngs={"dropout": key})
    return jnp.mean((guess - y[:8]) ** 2)


@jax.jit
def train(params, step):
    loss, gradients = jax.value_and_grad(loss_of)(params, jax.random.fold_in(key, step))
    return jax.tree.map(lambda weight, slope: weight - 0.05 * slope, params, gradients), loss


for step in range(6):
    params, loss = train(params, step)
print(float(loss))
