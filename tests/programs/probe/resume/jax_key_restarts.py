"""The key that picks the batches is not saved, so a resumed run sees the first ones again.

expect: resume
mentions: `key`
"""

import glob
import os
import pickle

import jax
import jax.numpy as jnp
import optax

x = jax.random.normal(jax.random.key(1), (256, 5))
y = jnp.tanh(x[:, :1] - x[:, 1:2])
params = {"w": 0.3 * jax.random.normal(jax.random.key(2), (5, 1)), "b": jnp.zeros(1)}
tx = optax.adam(0.05)
moments = tx.init(params)
key = jax.random.key(0)  # cause


@jax.jit
def update(params, moments, x, y):
    loss, grads = jax.value_and_grad(lambda p: jnp.mean((x @ p["w"] + p["b"] - y) ** 2))(params)
    changes, moments = tx.update(grads, moments)
    return optax.apply_updates(params, changes), moments, loss


os.makedirs("saved", exist_ok=True)
done = 0
for name in sorted(glob.glob("saved/*.pkl"))[-1:]:
    with open(name, "rb") as stream:
        done, params, moments, *rest = pickle.load(stream)
    # added: key = jax.random.wrap_key_data(rest[0])
for step in range(done, 60):
    key, pick = jax.random.split(key)
    rows = jax.random.randint(pick, (32,), 0, 256)
    params, moments, loss = update(params, moments, x[rows], y[rows])
    if step % 20 == 19:
        state = [step + 1, params, moments]
        # added: state.append(jax.random.key_data(key))
        with open(f"saved/{step:04}.pkl", "wb") as stream:
            pickle.dump(state, stream)
