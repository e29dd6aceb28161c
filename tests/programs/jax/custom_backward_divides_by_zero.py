"""A hand-written backward rule divides by a root that is 0.

expect: non-finite-gradient
mentions: denominator
"""

import jax
import jax.numpy as jnp
import optax


@jax.custom_vjp
def root(x):
    return jnp.sqrt(x)


def forward(x):
    y = jnp.sqrt(x)
    return y, y


def backward(y, gradient):
    slope = 0.5 / y  # cause
    # fixed: slope = 0.5 / jnp.maximum(y, 1e-6)
    return (gradient * slope,)


root.defvjp(forward, backward)
x = jax.random.normal(jax.random.key(0), (8, 3)).at[5].set(0)
weights = jnp.ones((3, 2))
optimizer = optax.sgd(0.1)
state = optimizer.init(weights)


@jax.jit
def step(weights, state):
    loss, gradients = jax.value_and_grad(lambda w: root(((x @ w) ** 2).sum(1)).mean())(weights)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(weights, updates), state, loss


for _ in range(4):
    weights, state, loss = step(weights, state)
print(float(loss))
