"""The target is drawn with another key than the noise in the input.

expect: noise-drawn-twice
"""

import jax
import jax.numpy as jnp
import numpy as np

data = np.random.default_rng(0).normal(size=(64, 1)) * np.linspace(-1, 1, 8)


def loss(weights, clean, key):
    first, second = jax.random.split(key)
    noise = jax.random.normal(first, clean.shape)
    noisy = 0.6 * clean + 0.8 * noise
    target = jax.random.normal(second, clean.shape)  # cause
    # fixed: target = noise
    return jnp.mean((noisy @ weights - target) ** 2)


step = jax.jit(lambda weights, clean, key: weights - jax.grad(loss)(weights, clean, key))
weights = jnp.zeros((8, 8))
for key in jax.random.split(jax.random.key(0), 30):
    weights = step(weights, data, key)
