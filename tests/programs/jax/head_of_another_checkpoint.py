"""A model for 3 classes loads the weights of one for 10.

expect: checkpoint-size
mentions: (3, 4); (10, 4)
"""

import equinox as eqx
import jax


def build(classes):
    return eqx.nn.Linear(4, classes, key=jax.random.key(0))


eqx.tree_serialise_leaves("model.eqx", build(10))
model = build(3)  # cause
# fixed: model = build(10)
print(eqx.tree_deserialise_leaves("model.eqx", model).weight.shape)
