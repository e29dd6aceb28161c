"""A Flax decoder's mask lets each position read one more than it may.

expect: sees-future
flags: --only sees-future
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


class Decoder(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(10, 8)(tokens)
        mask = jnp.tri(tokens.shape[1], k=1, dtype=bool)
        # fixed: mask = jnp.tri(tokens.shape[1], dtype=bool)
        x = x + nn.MultiHeadDotProductAttention(2)(x, mask=mask)  # cause
        return nn.Dense(10)(x)


def loss(params, text):
    scores = jax.nn.log_softmax(model.apply(params, text[:, :-1]))
    return -jnp.take_along_axis(scores, text[:, 1:, None], -1).mean()


@jax.jit
def step(params, text):
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, jax.grad(loss)(params, text))


model, rng = Decoder(), np.random.default_rng(0)
params = jax.jit(model.init)(jax.random.key(0), np.zeros((6, 9), "int32"))
for _ in range(3):
    params = step(params, rng.integers(10, size=(6, 10), dtype="int32"))
