# copy: flax.linen.recurrent
import flax.linen as nn
import jax
import numpy as np
from flax.linen.recurrent import RNN, Bidirectional, GRUCell, OptimizedLSTMCell

inputs = np.random.default_rng(seed=0).normal(size=(3, 7, 10))
lengths = np.array([7, 5, 6])


class Model(nn.Module):
    @nn.compact
    def __call__(self, x):
        both = Bidirectional(RNN(OptimizedLSTMCell(6)), RNN(GRUCell(9)))
        return nn.Dense(10)(both(x, seq_lengths=lengths))


def loss_of(weights):
    return ((Model().apply(weights, inputs) - inputs) ** 2).mean()


@jax.jit
def step(weights):
    loss, slopes = jax.value_and_grad(loss_of)(weights)
    return jax.tree.map(lambda weight, slope: weight - 0.05 * slope, weights, slopes), loss


weights = jax.jit(Model().init)(jax.random.key(0, impl="rbg"), inputs)
for _ in range(2):
    weights, loss = step(weights)
    print("loss", float(loss))
