"""A jitted step trains plain functions on a graph in jraph's form, and the forces point uphill.

expect: force-mismatch
flags: --group E3
reads: graph.pos=point 2=vector
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax


def energy(params, pos, graph):
    d = jnp.linalg.norm(pos[graph["senders"]] - pos[graph["receivers"]], axis=1, keepdims=True)
    pairs = jnp.tanh(d @ params["w1"] + params["b1"]) @ params["w2"]
    return pairs.sum()


def predict(params, graph):
    value, slope = jax.value_and_grad(energy, 1)(params, graph["pos"], graph)
    return value, 1.0 * slope  # cause
    # fixed: return value, -1.0 * slope


def loss(params, graph, forces):
    return jnp.mean((predict(params, graph)[1] - forces) ** 2)


@jax.jit
def step(params, state, graph, forces):
    updates, state = optimizer.update(jax.grad(loss)(params, graph, forces), state)
    return optax.apply_updates(params, updates), state


random = np.random.default_rng(0)
shapes = {"w1": (1, 3), "b1": (3,), "w2": (3, 1)}
params = {name: jnp.asarray(random.normal(size=shape)) for name, shape in shapes.items()}
optimizer = optax.adam(1e-2)
state = optimizer.init(params)
senders, receivers = jnp.nonzero(1 - jnp.eye(5))
for _ in range(3):
    pos, forces = jnp.asarray(random.normal(size=(2, 5, 3)))
    graph = {"pos": pos, "senders": senders, "receivers": receivers}
    params, state = step(params, state, graph, forces)
