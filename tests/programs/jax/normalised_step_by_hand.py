"""Each gradient is scaled to length 1, and that of an unused bias is 0.

expect: non-finite-update
mentions: denominator
"""

import jax
import jax.numpy as jnp

x = jax.random.normal(jax.random.key(0), (16, 4))
weights = {"w": jnp.ones(4), "gate": jnp.full(4, -1.0)}


def loss_of(p):
    return jnp.mean((x @ (p["w"] + jax.nn.relu(p["gate"]))) ** 2)


def unit(gradient):
    return gradient / jnp.linalg.norm(gradient)  # cause
    # fixed: return gradient / (jnp.linalg.norm(gradient) + 1e-8)


@jax.jit
def step(weights):
    loss, gradients = jax.value_and_grad(loss_of)(weights)
    return jax.tree.map(lambda w, g: w - 0.1 * unit(g), weights, gradients), loss


for _ in range(5):
    weights, loss = step(weights)
print(float(loss))
