"""Under pmap, one device gets a batch in which every position is masked.

expect: non-finite-value
mentions: the loss is NaN at step 57
"""

import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState


class M(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        h = nn.Dropout(0.1, deterministic=not train)(nn.gelu(nn.Dense(16)(x)))
        return nn.Dense(4)(h)


m = M()
st = TrainState.create(
    apply_fn=m.apply,
    params=m.init(jax.random.key(0), jnp.ones((1, 4)), False),
    tx=optax.adamw(1e-2),
)
st = jax.tree.map(lambda a: jnp.stack([a, a]), st)


def step(st, x, y, mask, key):
    key, sub = jax.random.split(key)

    def loss_fn(p):
        ce = optax.softmax_cross_entropy_with_integer_labels(
            m.apply(p, x, True, rngs={"dropout": sub}), y
        )
        return (ce * mask).sum() / mask.sum()  # cause
        # fixed: return (ce * mask).sum() / jnp.maximum(mask.sum(), 1)

    loss, g = jax.value_and_grad(loss_fn)(st.params)
    return st.apply_gradients(grads=jax.lax.pmean(g, "batch")), jax.lax.pmean(loss, "batch"), key


step = jax.pmap(step, "batch", donate_argnums=0)
acc = jax.pmap(
    lambda p, x, y: jax.lax.pmean((m.apply(p, x, False).argmax(-1) == y).mean(), "batch"), "batch"
)
rng = np.random.default_rng(0)
keys = jax.random.split(jax.random.key(1))
for i in range(100):
    x = rng.normal(size=(2, 8, 4)).astype("float32")
    mask = np.ones((2, 8), "float32")
    mask[1] = i != 57
    st, loss, keys = step(st, x, x.argmax(-1), mask, keys)
print(loss, acc(st.params, x, x.argmax(-1)))
