"""Cuts a jitted training step at the ends of its backward pass, and times each piece."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from time import perf_counter
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Var, jaxpr_as_fun

from nnvet.adapters.jax import _compat
from nnvet.model.profile import Part

ROUNDS = 3  # the fewest in which one slow round does not decide


def time_pieces(call: Callable[[], Any]) -> dict[Part, float]:
    """Nothing if the gradient is taken inside a loop, or the step has effects, such as printing."""
    outer = jax.make_jaxpr(call)()
    known = dict(zip(outer.jaxpr.constvars, outer.consts, strict=True))
    [equation] = outer.jaxpr.eqns
    step = equation.params["jaxpr"]
    given = [known[one] if isinstance(one, Var) else one.val for one in equation.invars]
    arrays = dict(zip((*step.jaxpr.constvars, *step.jaxpr.invars), (*step.consts, *given)))  # noqa: B905
    equations = step.jaxpr.eqns
    backward = [
        n
        for n, one in enumerate(equations)
        if "transpose(" in _compat.transforms_of(one.source_info)
    ]
    if step.effects or not backward:
        return {}
    cuts = pairwise((0, backward[0], backward[-1] + 1, len(equations)))
    seconds = {}
    for part, (start, end) in zip((Part.FORWARD, Part.BACKWARD, Part.OPTIMIZER), cuts, strict=True):
        own = equations[start:end]
        made = _variables(one for equation in own for one in equation.outvars)
        used = _variables(one for equation in own for one in equation.invars)
        later = _variables(one for equation in equations[end:] for one in equation.invars)
        later |= _variables(step.jaxpr.outvars)
        inputs, outputs = [v for v in used if v not in made], [v for v in made if v in later]
        piece = jax.jit(jaxpr_as_fun(ClosedJaxpr(_compat.new_jaxpr(inputs, outputs, own), [])))
        seconds[part], results = _fastest(piece, jax.device_put([arrays[one] for one in inputs]))
        arrays.update(zip(outputs, results, strict=True))
    return seconds


def _variables(atoms: Iterable[Any]) -> dict[Var, None]:
    return dict.fromkeys(atom for atom in atoms if isinstance(atom, Var))


def _fastest(piece: Callable[..., Any], arrays: list[Any]) -> tuple[float, Any]:
    times = []
    for _ in range(ROUNDS + 1):  # the first one compiles
        began = perf_counter()
        results = jax.block_until_ready(piece(*arrays))
        times.append(perf_counter() - began)
    return min(times), results
