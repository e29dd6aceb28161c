"""A GAN in Flax, whose one compiled step trains both players."""

import flax.linen as nn
import jax
import optax

maker = nn.Sequential([nn.Dense(16), nn.relu, nn.Dense(2)])
judge = nn.Sequential([nn.Dense(16), nn.relu, nn.Dense(1)])
key, first, second = jax.random.split(jax.random.key(0), 3)
weights = maker.init(first, jax.numpy.ones((1, 3))), judge.init(second, jax.numpy.ones((1, 2)))
tx = optax.adam(2e-3, 0.5)
state = tx.init(weights)


def judges_loss(own, real, fake):
    return (nn.softplus(-judge.apply(own, real)) + nn.softplus(judge.apply(own, fake))).mean()


def makers_loss(own, other, noise):
    return nn.softplus(-judge.apply(other, maker.apply(own, noise))).mean()


@jax.jit
def step(weights, state, real, noise):
    loss, of_maker = jax.value_and_grad(makers_loss)(*weights, noise)
    of_judge = jax.grad(judges_loss)(weights[1], real, maker.apply(weights[0], noise))
    changes, state = tx.update((of_maker, of_judge), state)
    return optax.apply_updates(weights, changes), state, loss


for _ in range(200):
    key, first, second = jax.random.split(key, 3)
    real, noise = jax.random.normal(first, (32, 2)) + 1, jax.random.normal(second, (32, 3))
    weights, state, loss = step(weights, state, real, noise)
