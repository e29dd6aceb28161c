"""A sign cuts the graph of a step under pmap.

expect: no-gradient
mentions: sign
"""

import jax
import jax.numpy as jnp
import optax

p = {"a": jax.random.normal(jax.random.key(0), (4, 8)), "b": jnp.ones((8, 1)) * 0.1}
opt = optax.adam(1e-2)
p, s = jax.tree.map(lambda a: a[None], (p, opt.init(p)))


def loss_fn(p, x):
    h = jnp.sign(x @ p["a"])  # cause
    # fixed: h = jnp.tanh(x @ p["a"])
    return jnp.mean((h @ p["b"] - x[:, :1]) ** 2)


def step(p, s, x):
    loss, g = jax.value_and_grad(loss_fn)(p, x)
    u, s = opt.update(jax.lax.pmean(g, "d"), s)
    return optax.apply_updates(p, u), s, loss


step = jax.pmap(step, "d")
for i in range(30):
    p, s, loss = step(p, s, jax.random.normal(jax.random.key(i), (1, 8, 4)))
print(loss)
