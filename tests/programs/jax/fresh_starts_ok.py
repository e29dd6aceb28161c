"""Steps that start from the same weights on purpose: to adapt to each task, and to be timed."""

import jax
import jax.numpy as jnp

tasks = jax.random.normal(jax.random.key(0), (12, 16, 4))
start = jnp.zeros(4)


def loss_of(w, x):
    return jnp.mean((x @ w - 1) ** 2)


def new_step():
    return jax.jit(lambda w, x: w - 0.1 * jax.grad(loss_of)(w, x))


timed, read, kept, batch = new_step(), new_step(), new_step(), tasks[0]
for _ in range(12):
    timed(start, batch).block_until_ready()
print([float(loss_of(read(start, x), x)) for x in tasks])
print(sum([kept(start, x) for x in tasks]))
