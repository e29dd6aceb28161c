"""A penalty is computed from a code that was stopped for another purpose.

expect: detached-term
"""

import jax
import jax.numpy as jnp

x = jax.random.normal(jax.random.key(0), (16, 4))
params = {"encoder": jnp.eye(4, 3), "decoder": jnp.eye(3, 4)}


def loss_of(params):
    code = x @ params["encoder"]
    shown = jax.lax.stop_gradient(code)  # cause
    # fixed: shown = code
    return jnp.mean((code @ params["decoder"] - x) ** 2) + 0.1 * jnp.mean(jnp.abs(shown))


@jax.jit
def train(params):
    loss, gradients = jax.value_and_grad(loss_of)(params)
    return jax.tree.map(lambda weight, slope: weight - 0.1 * slope, params, gradients), loss


for _ in range(4):
    params, loss = train(params)
print(float(loss))
