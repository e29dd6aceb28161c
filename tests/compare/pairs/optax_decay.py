"""A port to JAX. Optax's AdamW decays by 1e-4 by default, and PyTorch's by 1e-2."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

rng = np.random.default_rng(0)
params = {
    "hidden": jnp.asarray(0.4 * rng.normal(size=(16, 5)).astype("float32").T),
    "out": jnp.asarray(0.4 * rng.normal(size=(3, 16)).astype("float32").T),
}
inputs, labels = rng.normal(size=(30, 5)).astype("float32"), rng.integers(0, 3, 30)
optimizer = optax.adamw(0.02)  # cause
# fixed: optimizer = optax.adamw(0.02, weight_decay=0.01)


def loss_of(params, inputs, labels):
    logits = jnp.tanh(inputs @ params["hidden"]) @ params["out"]
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


@jax.jit
def train(params, state, inputs, labels):
    loss, gradients = jax.value_and_grad(loss_of)(params, inputs, labels)
    updates, state = optimizer.update(gradients, state, params)
    return optax.apply_updates(params, updates), state, loss


state = optimizer.init(params)
for step in range(12):
    params, state, loss = train(params, state, inputs, labels)
    print(f"{step} {loss:.5f}")
