"""The rate of a step under pmap is too high.

expect: divergence
"""

import jax
import jax.numpy as jnp
import optax

p = {"a": jnp.ones((4, 1))}
opt = optax.sgd(3.0)  # cause
# fixed: opt = optax.sgd(0.1)
p, s = jax.tree.map(lambda a: a[None], (p, opt.init(p)))


def step(p, s, x):
    loss, g = jax.value_and_grad(lambda p: jnp.mean((x @ p["a"] - x[:, :1]) ** 2))(p)
    u, s = opt.update(jax.lax.pmean(g, "d"), s)
    return optax.apply_updates(p, u), s, jax.lax.pmean(loss, "d")


step = jax.pmap(step, "d")
for i in range(90):
    p, s, loss = step(p, s, jax.random.normal(jax.random.key(i), (1, 8, 4)))
print(loss)
