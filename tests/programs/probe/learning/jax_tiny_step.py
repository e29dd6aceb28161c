"""Descent by hand with a tiny step.

expect: does-not-learn
mentions: 1e-06; too low
"""

import jax
import jax.numpy as jnp
import numpy as np

STEP = 1e-6  # cause
# fixed: STEP = 1e-1
rng = np.random.default_rng(0)
x = rng.normal(size=(400, 5)).astype("float32")
y = np.eye(3, dtype="float32")[x[:, :3].argmax(1)]
params = {
    "w": jnp.array(rng.normal(size=(5, 16)) * 0.4),
    "v": jnp.array(rng.normal(size=(16, 3)) * 0.2),
}


def loss(params, x, y):
    scores = jnp.tanh(x @ params["w"]) @ params["v"]
    return -jnp.mean(jnp.sum(y * jax.nn.log_softmax(scores), axis=1))


@jax.jit
def step(params, x, y):
    grads = jax.grad(loss)(params, x, y)
    return jax.tree.map(lambda p, g: p - STEP * g, params, grads)


for _ in range(300):
    params = step(params, x, y)
print(round(float(loss(params, x, y)), 1))
