"""The devices' keys are made once, and given to every step under pmap.

expect: reused-key
"""

import jax
import jax.numpy as jnp


def step(w, x, key):
    def loss(w):
        noise = jax.random.normal(key, x.shape)  # cause
        return jnp.mean(((x + noise) @ w - noise[:, :1]) ** 2)

    value, g = jax.value_and_grad(loss)(w)
    return w - 0.1 * jax.lax.pmean(g, "d"), value


step = jax.pmap(step, "d")
w = jnp.zeros((1, 4, 1))
keys = jax.random.split(jax.random.key(0), 1)  # cause
for i in range(30):
    # added: keys = jax.random.split(jax.random.key(i + 100), 1)
    w, value = step(w, jax.random.normal(jax.random.key(i), (1, 8, 4)), keys)  # cause
print(value)
