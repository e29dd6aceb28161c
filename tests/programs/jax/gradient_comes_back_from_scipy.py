"""SciPy is handed a NaN gradient, and answers with NaN parameters.

expect: non-finite-gradient
mentions: log of 0
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

x = jnp.linspace(0, 2, 20)
y = 2 * x**1.5


def loss(p):
    return jnp.mean((p[0] * jnp.exp(p[1] * jnp.log(x)) - y) ** 2)  # cause
    # fixed: return jnp.mean((p[0] * jnp.exp(p[1] * jnp.log(x + 1e-6)) - y) ** 2)


f = jax.jit(jax.value_and_grad(loss))
r = minimize(lambda p: tuple(map(np.float64, f(p))), np.ones(2), jac=True, method="L-BFGS-B")
print(r.x, r.success)
