# copy: equinox.nn._attention
# copy: equinox.nn._linear
# copy: equinox.nn._rnn
# copy: equinox.nn._conv
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from equinox.nn._attention import MultiheadAttention
from equinox.nn._conv import Conv1d
from equinox.nn._rnn import GRUCell

data = np.random.default_rng(seed=0).normal(size=(3, 7, 10)).astype("float32")
key = jax.random.key(0, impl="rbg")
model = (
    Conv1d(10, 20, 2, key=key),
    MultiheadAttention(4, 20, qk_size=9, output_size=14, key=key),
    GRUCell(14, 11, key=key),
)


def one(model, x):
    x = model[0](x.T).T
    return model[2](model[1](x, x, x).mean(0), jnp.zeros(11))


@eqx.filter_jit
def loss_of(model):
    return jnp.mean((jax.vmap(lambda x: one(model, x))(data) - jnp.ones((3, 11))) ** 2)


print("loss", float(loss_of(model)))
