"""What a jaxpr does besides computing, and so would do twice if it ran again."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from nnvet.adapters.jax._compat import jaxprs_in_params
from nnvet.engine.isolation import Isolation

# JAX counts it as having no effect, but it runs any Python that the script likes.
PURE_CALLBACK = "pure_callback"


def equations_in(code: ClosedJaxpr | Jaxpr) -> Iterator[JaxprEqn]:
    waiting = [code]
    while waiting:
        for eqn in waiting.pop().eqns:
            yield eqn
            waiting += jaxprs_in_params(eqn.params)


def is_pure(code: ClosedJaxpr | Jaxpr) -> bool:
    """Whether it can run again as compiled code."""
    return not code.effects and all(
        one.primitive.name != PURE_CALLBACK for one in equations_in(code)
    )


def call_back(eqn: JaxprEqn, arrays: Sequence[Any]) -> list[Any]:
    """Run a pure callback on this thread, where it can be isolated."""
    with Isolation():
        callback = eqn.params["callback"]
        return list(map(jnp.asarray, callback(*arrays)))
