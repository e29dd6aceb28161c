"""A chain of transformations gets a rate from another module, and it is too high.

expect: divergence
mentions: diverged
"""

import hyper
import jax
import jax.numpy as jnp
import optax

x = jax.random.normal(jax.random.key(0), (32, 4))
optimizer = optax.chain(optax.add_decayed_weights(1e-4), optax.sgd(hyper.RATE, momentum=0.5))
weights = jnp.ones(4)
state = optimizer.init(weights)


@jax.jit
def step(weights, state):
    loss, gradients = jax.value_and_grad(lambda w: jnp.mean((x @ w) ** 2))(weights)
    updates, state = optimizer.update(gradients, state, weights)
    return optax.apply_updates(weights, updates), state, loss


for _ in range(hyper.STEPS):
    weights, state, loss = step(weights, state)
print(float(loss))
