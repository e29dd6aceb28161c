"""Pixels from 0 to 255 go straight into the first layer.

expect: unnormalised-input
"""

import jax
import jax.numpy as jnp
import optax

pixels = jax.random.uniform(jax.random.key(0), (16, 12)) * 255
labels = jnp.arange(16) % 3


def loss_of(kernel):
    logits = pixels @ kernel  # cause
    # fixed: logits = (pixels / 255) @ kernel
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


print(jax.jit(jax.grad(loss_of))(jnp.eye(12, 3)).shape)
