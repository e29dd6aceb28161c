"""A clipped policy gradient on a bandit, with advantages that are scaled over the batch."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

key, first = jax.random.split(jax.random.key(0))
policy = eqx.nn.MLP(3, 3, 16, 1, key=first)
tx = optax.adam(3e-3)
state = tx.init(eqx.filter(policy, eqx.is_array))


def chances(policy, seen, done):
    scores = jax.nn.log_softmax(jax.vmap(policy)(seen))
    return jnp.take_along_axis(scores, done[:, None], 1)[:, 0]


def surrogate(policy, seen, done, old, reward):
    gain = (reward - reward.mean()) / (reward.std() + 1e-6)
    ratio = jnp.exp(chances(policy, seen, done) - old)
    return -jnp.minimum(ratio * gain, jnp.clip(ratio, 0.8, 1.2) * gain).mean()


@eqx.filter_jit
def update(policy, state, *rollout):
    loss, grads = eqx.filter_value_and_grad(surrogate)(policy, *rollout)
    changes, state = tx.update(grads, state)
    return eqx.apply_updates(policy, changes), state, loss


for _ in range(30):
    key, first, second = jax.random.split(key, 3)
    seen = jax.random.normal(first, (64, 3))
    done = jax.random.categorical(second, jax.vmap(policy)(seen))
    rollout = seen, done, chances(policy, seen, done), (done == seen.argmax(1)).astype(float)
    for _ in range(4):
        policy, state, loss = update(policy, state, *rollout)
