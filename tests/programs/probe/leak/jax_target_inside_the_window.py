"""The step to forecast is the last one of its own window.

expect: target-in-input
mentions: the last step of each input window
"""

import jax
import jax.numpy as jnp
import numpy as np

rng = np.random.default_rng(0)
series = np.sin(np.arange(300) / 5) + 0.2 * rng.normal(size=300)
windows, targets = [], []
for start in range(288):
    windows.append(series[start : start + 12])
    targets.append(series[start + 11])  # cause
    # fixed: targets.append(series[start + 12])
x, y = np.array(windows, "float32"), np.array(targets, "float32")


@jax.jit
def step(weights, batch):
    def loss(weights):
        return jnp.mean((batch["x"] @ weights - batch["y"]) ** 2)

    return weights - 0.05 * jax.grad(loss)(weights)


weights = jnp.zeros(12)
for _ in range(4):
    for rows in rng.permutation(288).reshape(-1, 32):
        weights = step(weights, {"x": x[rows], "y": y[rows]})
