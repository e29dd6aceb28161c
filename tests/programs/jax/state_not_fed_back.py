"""Adam's averages are thrown away after every step.

expect: dropped-update
mentions: optimizer state
"""

import jax
import jax.numpy as jnp
import optax

x = jax.random.normal(jax.random.key(0), (16, 4))
w = jnp.zeros(4)
optimizer = optax.adam(0.05)
state = optimizer.init(w)


@jax.jit
def train(w, state):
    updates, state = optimizer.update(jax.grad(lambda w: jnp.mean((x @ w - 1) ** 2))(w), state)
    return optax.apply_updates(w, updates), state


for _ in range(12):
    w, _ = train(w, state)  # cause
    # fixed: w, state = train(w, state)
print(w)
