"""Plain JAX has a function for one step, which leaves out the scale of the scores.

expect: cache-mismatch
flags: --only cache-mismatch
"""

import jax
import jax.numpy as jnp
import numpy as np


def forward(params, tokens):
    x = params["embed"][tokens]
    scores = (x @ params["query"]) @ x.mT / 8**0.5
    scores = jnp.where(np.tri(tokens.shape[1], dtype=bool), scores, -1e9)
    return jax.nn.softmax(scores) @ x @ params["head"]


@jax.jit
def train(params, tokens, targets):
    def loss(params):
        return -(jax.nn.log_softmax(forward(params, tokens)) * jax.nn.one_hot(targets, 10)).mean()

    return jax.tree.map(lambda p, g: p - 0.1 * g, params, jax.grad(loss)(params))


rng = np.random.default_rng(0)
shapes = {"embed": (10, 8), "query": (8, 8), "head": (8, 10)}
params = {name: jnp.asarray(0.5 * rng.normal(size=shape)) for name, shape in shapes.items()}
for _ in range(3):
    text = rng.integers(10, size=(6, 10), dtype="int32")
    params = train(params, text[:, :-1], text[:, 1:])


@jax.jit
def decode(params, cache, token, place):
    x = params["embed"][token]
    cache = jax.lax.dynamic_update_slice(cache, x, (0, place, 0))
    scores = (x @ params["query"]) @ cache.mT
    # fixed: scores = (x @ params["query"]) @ cache.mT / 8**0.5
    weights = jax.nn.softmax(jnp.where(jnp.arange(9) <= place, scores, -1e9))  # cause
    return weights @ cache @ params["head"], cache


cache = jnp.zeros((2, 9, 8))
for place in range(4):
    logits, cache = decode(params, cache, text[:2, place : place + 1], place)
