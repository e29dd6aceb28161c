"""An Equinox model of one sequence zeroes its padding, but divides by the padded length.

expect: padding-leak
flags: --only padding-leak
"""

import equinox as eqx
import jax
import numpy as np


class Pooled(eqx.Module):
    table: jax.Array
    head: eqx.nn.Linear

    def __call__(self, tokens, mask):
        features = self.table[tokens] * mask[:, None]
        return self.head(features.mean(0))  # cause
        # fixed: return self.head(features.sum(0) / mask.sum())


def loss(model, tokens, mask, labels):
    return ((jax.vmap(model)(tokens, mask)[:, 0] - labels) ** 2).mean()


@eqx.filter_jit
def step(model, *batch):
    return jax.tree.map(lambda p, g: p - 0.1 * g, model, eqx.filter_grad(loss)(model, *batch))


rng = np.random.default_rng(0)
table = jax.numpy.asarray(rng.normal(size=(20, 6)))
model = Pooled(table, eqx.nn.Linear(6, 1, key=jax.random.key(0)))
for _ in range(3):
    mask = np.arange(10) < rng.integers(2, 11, (8, 1))
    tokens = rng.integers(1, 20, (8, 10), "int32") * mask
    model = step(model, tokens, mask, rng.random(8, "float32"))
