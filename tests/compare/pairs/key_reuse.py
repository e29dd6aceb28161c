"""The step takes its state as one tuple, and no longer mixes the step's number into the key."""

import jax
import jax.numpy as jnp

root, *keys = jax.random.split(jax.random.PRNGKey(0), 3)
rows = jax.random.normal(keys[1], (24, 6))


def dropout(key, x, rate):
    return x * jax.random.bernoulli(key, 1 - rate, x.shape) / (1 - rate)


def error(weights, key):
    return jnp.square(dropout(key, rows, 0.2).dot(weights) - rows[:, :1]).mean()


@jax.jit
def advance(state):
    weights, velocity, count = state
    key = jax.random.fold_in(root, 0)  # cause
    # fixed: key = jax.random.fold_in(root, count)
    value, slope = jax.value_and_grad(error)(weights, key)
    velocity = 0.9 * velocity + slope
    return (weights - 0.05 * velocity, velocity, count + 1), value


state = jax.random.normal(keys[0], (6, 1)), jnp.zeros((6, 1)), 0
for _ in range(6):
    state, value = advance(state)
    print(f"{value:.5f}")
