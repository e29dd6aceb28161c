"""Tags are padded with a real class, and the loss is averaged over every position.

expect: padding-in-labels
"""

import jax
import numpy as np
import optax

rng = np.random.default_rng(0)
words = np.zeros((128, 10), "int32")
tags = np.zeros((128, 10), "int32")  # cause
for row in range(128):
    length = rng.integers(3, 11)
    words[row, :length] = rng.integers(1, 20, length)
    tags[row, :length] = words[row, :length] % 4


@jax.jit
def step(table, words, tags):
    def loss(table):
        logits = jax.nn.one_hot(words, 20) @ table
        terms = optax.softmax_cross_entropy_with_integer_labels(logits, tags)
        return terms.mean()
        # fixed: return (terms * (words > 0)).sum() / (words > 0).sum()

    return table - 10 * jax.grad(loss)(table)


table = jax.numpy.zeros((20, 4))
for _ in range(4):
    for rows in rng.permutation(128).reshape(-1, 32):
        table = step(table, words[rows], tags[rows])
