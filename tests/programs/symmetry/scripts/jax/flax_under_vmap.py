"""A Flax model, mapped over the batch inside a jitted step, clips each component of its update.

expect: componentwise-nonlinearity
flags: --group E3
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState


class Step(nn.Module):
    @nn.compact
    def __call__(self, pos, h):
        offset = pos[:, None] - pos[None]
        pairs = jnp.concatenate([(offset**2).sum(-1, keepdims=True), h[:, None] * h[None]], -1)
        move = (offset * nn.Dense(1)(nn.silu(nn.Dense(8)(pairs)))).mean(1)
        move = jnp.tanh(move)  # cause
        # fixed:
        return pos + move


@jax.jit
def train(state, pos, h, later):
    def loss(params):
        guess = jax.vmap(lambda *sample: state.apply_fn(params, *sample))(pos, h)
        return optax.l2_loss(guess, later).mean()

    return state.apply_gradients(grads=jax.grad(loss)(state.params))


pos, h, later = jax.random.normal(jax.random.key(0), (3, 4, 6, 3))
params = Step().init(jax.random.key(1), pos[0], h[0])
state = TrainState.create(apply_fn=Step().apply, params=params, tx=optax.sgd(0.01))
for _ in range(3):
    state = train(state, pos, h, later)
