import jax
import jax.numpy as jnp

k1, k2, k3 = jax.random.split(jax.random.key(0), 3)
p = {"w": jax.random.normal(k1, (3, 6)) * 0.5, "u": jax.random.normal(k2, (6, 6)) * 0.3}
xs = jax.random.normal(k3, (5, 4, 3))


def loss(p):
    h = jnp.zeros((4, 6))
    for x in xs:
        h = 0.8 * h + 0.2 * jnp.tanh(x @ p["w"] + h @ p["u"])
    return jnp.mean((h - 0.3) ** 2)


step = jax.jit(jax.value_and_grad(loss))
for _ in range(4):
    value, g = step(p)
    p = jax.tree.map(lambda a, b: a - 0.5 * b, p, g)
    print(f"{value:.6f}")
