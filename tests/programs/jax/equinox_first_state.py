"""A cell's first state is given the size of its input.

expect: table-size
mentions: 16
"""

import equinox as eqx
import jax
import jax.numpy as jnp

cell = eqx.nn.GRUCell(3, 16, key=jax.random.key(0))
steps = jnp.ones((9, 3))
first = jnp.zeros(steps.shape[-1])  # cause
# fixed: first = jnp.zeros(cell.hidden_size)
print(jax.lax.scan(lambda state, x: (cell(x, state), None), first, steps)[0])
