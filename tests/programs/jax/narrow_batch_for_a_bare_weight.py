"""A weight that has taken five batches is given a narrower one.

expect: layer-size
"""

import jax
import jax.numpy as jnp


@jax.jit
def step(weight, x):
    loss, slope = jax.value_and_grad(lambda w: ((x @ w - 1) ** 2).mean())(weight)
    return weight - 0.05 * slope, loss


weight = jnp.full((6, 4), 0.1)
for number in range(7):
    x = jnp.eye(8, 6)
    if number == 5:
        x = x[:, :5]  # cause
        # fixed: x = x[:, :6]
    weight, loss = step(weight, x)
print(loss)
