import jax
import jax.numpy as jnp
import optax

key = jax.random.PRNGKey(0)
key, a, b = jax.random.split(key, 3)
w, x = jax.random.normal(a, (6, 1)), jax.random.normal(b, (24, 6))
tx = optax.sgd(0.05, momentum=0.9)
state = tx.init(w)


@jax.jit
def step(w, state, key):
    def loss(w):
        keep = jax.random.bernoulli(key, 0.8, x.shape)
        return jnp.mean((jnp.where(keep, x / 0.8, 0) @ w - x[:, :1]) ** 2)

    value, g = jax.value_and_grad(loss)(w)
    u, state = tx.update(g, state)
    return w + u, state, value


for i in range(6):
    w, state, value = step(w, state, jax.random.fold_in(key, i))
    print(f"{value:.5f}")
