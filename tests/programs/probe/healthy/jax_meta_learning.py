"""MAML in JAX: a gradient inside a gradient, mapped over tasks."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

rng = np.random.default_rng(0)
weights = [jnp.asarray(0.3 * rng.normal(size=shape), "float32") for shape in ((2, 24), (24, 1))]
tx = optax.adam(3e-3)
state = tx.init(weights)


def error(weights, x, y):
    return jnp.mean((jnp.tanh(jnp.concatenate([x, x**0], 1) @ weights[0]) @ weights[1] - y) ** 2)


def adapted(weights, x, y):
    slopes = jax.grad(error)(weights, x[:8], y[:8])
    return error([w - 0.05 * g for w, g in zip(weights, slopes, strict=True)], x[8:], y[8:])


@jax.jit
def step(weights, state, x, y):
    def mean(weights):
        return jax.vmap(adapted, (None, 0, 0))(weights, x, y).mean()

    loss, grads = jax.value_and_grad(mean)(weights)
    changes, state = tx.update(grads, state)
    return optax.apply_updates(weights, changes), state, loss


for _ in range(200):
    x = rng.uniform(-3, 3, (6, 16, 1)).astype("float32")
    y = np.sin(x + rng.uniform(0, 6.3, (6, 1, 1))).astype("float32")
    weights, state, loss = step(weights, state, x, y)
