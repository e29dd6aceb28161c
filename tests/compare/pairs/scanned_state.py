"""A loop becomes a scan, in which the old state and the new have swapped their shares."""

import jax
import jax.numpy as jnp
from jax import lax

LEAK = 0.2
keys = jax.random.split(jax.random.key(0), 3)
weights = (0.5 * jax.random.normal(keys[0], (3, 6)), 0.3 * jax.random.normal(keys[1], (6, 6)))
sequence = jax.random.normal(keys[2], (5, 4, 3))


def objective(weights, sequence):
    def cell(state, drive):
        candidate = jnp.tanh(drive + state.dot(weights[1]))
        state = candidate + LEAK * (state - candidate)  # cause
        # fixed: state = state + LEAK * (candidate - state)
        return state, None

    last, _ = lax.scan(cell, jnp.zeros((4, 6)), sequence @ weights[0])
    return jnp.square(last - 0.3).mean()


@jax.jit
def descend(weights, sequence):
    value, slopes = jax.value_and_grad(objective)(weights, sequence)
    return tuple(w - slope / 2 for w, slope in zip(weights, slopes, strict=True)), value


for _ in range(4):
    weights, value = descend(weights, sequence)
    print(f"{value:.6f}")
