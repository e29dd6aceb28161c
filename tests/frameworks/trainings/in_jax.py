import flax.linen as nn
import jax
import jax.numpy as jnp
import optax


def train():
    model, optimizer = nn.Dense(1), optax.sgd(optax.linear_schedule(0.1, 0.01, 12))
    key, other = jax.random.split(jax.random.key(0))
    x = jax.random.normal(key, (8, 4)).at[0].set(1.0)
    weights = model.init(other, x)
    state = optimizer.init(weights)

    def loss_of(weights):
        return optax.l2_loss(model.apply(weights, x), x[:, :1]).mean()

    @jax.jit
    def step(weights, state):
        loss, gradients = jax.value_and_grad(loss_of)(weights)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, updates), state, loss

    losses = []
    for _ in range(12):
        weights, state, loss = step(weights, state)
        losses.append(float(loss))
    return losses, jax.grad(loss_of)(weights)["params"]["bias"].tolist()


def go_wrong():
    jax.grad(lambda weight: jnp.log(weight - 2).sum())(jnp.ones(2))  # cause
