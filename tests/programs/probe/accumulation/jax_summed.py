"""The gradients of four micro-batches are summed, and not averaged.

expect: accumulation
mentions: not divided
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

rng = np.random.default_rng(0)
weights = [jnp.asarray(0.1 * rng.normal(size=(5, 3)), "float32"), jnp.zeros(3)]
descent = optax.sgd(0.1)
state = descent.init(weights)


@jax.jit
def gradient(weights, x, y):
    return jax.grad(lambda w, x, y: jnp.mean((x @ w[0] + w[1] - y) ** 2))(weights, x, y)  # cause


for _ in range(25):
    parts = [
        gradient(weights, x, x[:, :3] + x[:, 2:]) for x in jnp.array(rng.normal(size=(4, 8, 5)))
    ]
    total = jax.tree.map(lambda *each: sum(each), *parts)
    # fixed: total = jax.tree.map(lambda *each: sum(each) / 4, *parts)
    changes, state = descent.update(total, state)
    weights = optax.apply_updates(weights, changes)
