"""A scan averages the masked means of micro-batches whose masks differ in size.

expect: accumulation
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

rng = np.random.default_rng(0)
params = {"w": jnp.asarray(0.1 * rng.normal(size=(6, 4)), "float32"), "b": jnp.zeros(4)}
tx = optax.adam(0.1)
state = tx.init(params)


def loss_of(params, x, y, mask):
    errors = jnp.square(x @ params["w"] + params["b"] - y) * mask
    return errors.sum() / mask.sum()  # cause


@jax.jit
def step(params, state, batch):
    def add(total, part):
        share = 1 / 3
        # added: share = part[2].sum() / batch[2].sum()
        grads = jax.grad(loss_of)(params, *part)
        return jax.tree.map(lambda a, b: a + share * b, total, grads), None

    grads, _ = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, params), batch)
    changes, state = tx.update(grads, state)
    return optax.apply_updates(params, changes), state


for _ in range(30):
    x = rng.normal(size=(3, 8, 6)).astype("float32")
    mask = rng.random((3, 8, 4)) < np.array([0.9, 0.2, 0.5])[:, None, None]
    params, state = step(params, state, (x, x[..., :4] - x[..., 2:], mask.astype("float32")))
