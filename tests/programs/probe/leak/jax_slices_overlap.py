"""The test rows begin before the training rows end.

expect: shared-rows
mentions: 40 of 120
"""

import jax
import jax.numpy as jnp
import numpy as np

rng = np.random.default_rng(0)
x = rng.normal(size=(400, 5)).astype("float32")
y = np.tanh(x @ rng.normal(size=5)).astype("float32")
train_x, train_y = x[:320], y[:320]
test_x, test_y = x[280:], y[280:]  # cause
# fixed: test_x, test_y = x[320:], y[320:]


def error(params, x, y):
    return jnp.mean((x @ params["w"] + params["b"] - y) ** 2)


@jax.jit
def step(params, x, y):
    loss, gradients = jax.value_and_grad(error)(params, x, y)
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, gradients), loss


params = {"w": jnp.zeros(5), "b": jnp.zeros(())}
for _ in range(3):
    for rows in rng.permutation(320).reshape(-1, 32):
        params, loss = step(params, train_x[rows], train_y[rows])
print(jax.jit(error)(params, test_x, test_y))
