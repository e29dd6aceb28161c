"""The batch's labels are one token ahead, and the loss shifts them again.

expect: double-shift
"""

import jax
import jax.numpy as jnp
import optax

text = jax.random.randint(jax.random.key(0), (4, 13), 0, 20)
params = {"table": jnp.eye(20, 8), "head": jnp.eye(8, 20)}


def loss_of(params, tokens, labels):
    logits = params["table"][tokens] @ params["head"]
    return optax.softmax_cross_entropy_with_integer_labels(logits[:, :-1], labels[:, 1:]).mean()


@jax.jit
def train(params, tokens, labels):
    loss, gradients = jax.value_and_grad(loss_of)(params, tokens, labels)
    return jax.tree.map(lambda weight, slope: weight - 0.1 * slope, params, gradients), loss


tokens = text[:, :-1]
labels = text[:, 1:]  # cause
# fixed: labels = tokens
for _ in range(3):
    params, loss = train(params, tokens, labels)
print(float(loss))
