"""A reference model, the best weights so far, a baseline and Monte Carlo dropout are all meant."""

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
first = params = jax.jit(net.init, static_argnums=2)(key, x, False)
score = jax.jit(lambda weights: jnp.mean((net.apply(weights, x[8:], False) - y[8:]) ** 2))
baseline = jax.jit(lambda: jnp.mean((net.apply(first, x[8:], False) - y[8:]) ** 2))
draw = jax.jit(lambda weights, rows, key: net.apply(weights, rows, True, rngs={"dropout": key}))


def loss_of(params, key):
    guess = net.apply(params, x[:8], True, rngs={"dropout": key})
    reference = net.apply(first, x[:8], False)
    return jnp.mean((guess - y[:8]) ** 2) + 0.01 * jnp.mean((guess - reference) ** 2)


@jax.jit
def train(params, step):
    gradients = jax.grad(loss_of)(params, jax.random.fold_in(key, step))
    return jax.tree.map(lambda weight, slope: weight - 0.05 * slope, params, gradients)


kept = []
for epoch in range(3):
    for step in range(10):
        params = train(params, 10 * epoch + step)
    kept.append(params)
    print(float(baseline()), float(score(params)))
print(float(score(kept[0])))
held_out = x[8:]
mean = sum(draw(params, held_out, one) for one in jax.random.split(key, 3)) / 3
print(float(jnp.mean((mean - y[8:]) ** 2)))
