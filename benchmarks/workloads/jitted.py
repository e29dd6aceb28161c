"""A jitted Optax step of about 10 ms."""

import jax
import optax
from clock import timed_steps

keys = jax.random.split(jax.random.key(0), 5)
sizes = [(128, 512), (512, 512), (512, 10)]
weights = [jax.random.normal(key, size) / 20 for key, size in zip(keys, sizes, strict=False)]
inputs, labels = jax.random.normal(keys[3], (384, 128)), jax.random.randint(keys[4], (384,), 0, 10)
optimizer = optax.adam(1e-4)
state = optimizer.init(weights)


def loss_of(weights, x, y):
    for weight in weights[:-1]:
        x = jax.nn.gelu(x @ weight)
    return optax.softmax_cross_entropy_with_integer_labels(x @ weights[-1], y).mean()


@jax.jit
def train(weights, state, x, y):
    loss, gradients = jax.value_and_grad(loss_of)(weights, x, y)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(weights, updates), state, loss


for _ in timed_steps(400, warm_up=20):
    weights, state, loss = train(weights, state, inputs, labels)
    loss.block_until_ready()
