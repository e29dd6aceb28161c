"""Sends `Backward` and `Measured`, once the numbers behind them can be had."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Var, jaxpr_as_fun
from numpy.typing import NDArray

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.hooks.optimizers import Optimizers
from nnvet.adapters.jax.trace.arrays import is_local, is_readable, to_numpy
from nnvet.adapters.jax.trace.effects import is_pure
from nnvet.adapters.jax.trace.programs import Program
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.tape import Run
from nnvet.adapters.jax.trace.values import Pass, Scope, Traced
from nnvet.analysis.lineage import ancestors, ops_behind
from nnvet.model.contents import Contents
from nnvet.model.events import Backward, Measured
from nnvet.model.graph import Op, Value
from nnvet.model.jax_events import Bypassed
from nnvet.model.kinds import Kind
from nnvet.model.training_events import WeightsChanged

EAGER_PASSES = 3  # later ones repeat these, and each is slow to trace
MOST_SCORES = 12  # of one compiled function; a penalty summed over every weight makes hundreds
MOST_PLACES = 200  # more than a script has lines that score; it only bounds memory
MOST_ELEMENTS = 1 << 16  # of a value whose numbers are kept
MOST_COMPUTED = 200  # values, nearest the loss, that a compiled function is asked for
MOST_EQUATIONS = 3000  # of a function that is compiled a second time to get at those


class Probe:
    """The numbers inside one call of a compiled function. A copy of it runs if they are wanted."""

    def __init__(
        self, recorder: Recorder, code: ClosedJaxpr, inputs: Sequence[Any], scope: Scope
    ) -> None:
        self._renamed = scope.renamed
        self._recorder = recorder
        self._code = code
        self._inputs = inputs
        self._given = dict(zip(code.jaxpr.invars, inputs, strict=True))
        is_cheap = len(code.eqns) <= MOST_EQUATIONS and is_pure(code)
        self._made = {var for eqn in code.eqns for var in eqn.outvars} if is_cheap else set()
        self._wanted: dict[Var, None] = {}

    def contents(self, var: Var) -> Contents | None:
        var = self._renamed.get(var, var)
        if var in self._given:
            return _copied(self._given[var])
        if var not in self._made or len(self._wanted) >= MOST_COMPUTED:
            return None
        if not all(map(is_local, (*self._code.consts, *self._inputs))):
            return None
        self._wanted[var] = None
        return Contents(partial(self._elements, var))

    def _elements(self, var: Var) -> NDArray[Any]:
        return self._computed[var]

    @cached_property
    def _computed(self) -> dict[Var, NDArray[Any]]:
        jaxpr = self._code.jaxpr
        opened = _compat.new_jaxpr(
            [*jaxpr.constvars, *jaxpr.invars], list(self._wanted), jaxpr.eqns
        )
        with self._recorder.pause(), jax.debug_nans(False), jax.debug_infs(False):
            function = jaxpr_as_fun(ClosedJaxpr(opened, []))
            copy = _compat.jit_with(function, xla_backend_optimization_level=0)
            arrays = map(to_numpy, copy(*self._code.consts, *self._inputs))
            self._inputs, self._given = (), {}
            return dict(zip(self._wanted, arrays, strict=True))


class Scores:
    def __init__(self, recorder: Recorder, optimizers: Optimizers) -> None:
        self._recorder = recorder
        self._optimizers = optimizers
        self._record = recorder.record
        self._places: set[object] = set()
        self._eager_passes = 0
        recorder.after_op.append(self._made)

    def _made(self, op: Op) -> None:
        if op.kind not in (Kind.REDUCE, Kind.LOSS) or not op.outputs:
            return
        score, scopes = op.outputs[0], self._recorder.values.scopes
        assert isinstance(score, Traced)
        if score.shape or not score.is_float or score.tracks_gradient or score.from_gradient:
            return
        if scopes:
            scopes[0].scores += [score][: MOST_SCORES - len(scopes[0].scores)]
            return
        place = (op.site, op.inputs[0].shape)
        if place not in self._places and len(self._places) < MOST_PLACES:
            self._places.add(place)
            self._send([], [score], None)

    def called(self, run: Run, program: Program) -> None:
        if program.calls == 1 and (program.scope.passes or program.scope.scores):
            inputs = [run.copies.get(id(array), array) for array in run.inputs or ()]
            scope, code = program.scope, run.params["jaxpr"]
            probe = Probe(self._recorder, code, inputs, scope) if run.inputs else None
            self._send(scope.passes, scope.scores, probe)

    def scope_ended(self, scope: Scope) -> None:
        """A loop that ran outside any jitted function."""
        if not self._recorder.values.scopes:
            self._send(scope.passes, scope.scores, None)

    def differentiated(self, loss: Any, weights: Any, gradients: Any, traced: Pass | None) -> None:
        self._eager_passes += 1
        if traced and self._eager_passes <= EAGER_PASSES:
            self._send([traced], [], None)

    def _send(self, passes: list[Pass], scores: list[Traced], probe: Probe | None) -> None:
        with self._recorder.pause():
            gradients = [value for one in passes for value in one.gradients.values() if value]
            for value in (*ancestors(*(one.loss for one in passes), *scores), *gradients):
                value.contents = value.contents or _contents(value, probe)
            for one in passes:
                norms: dict[Value, float | None] = {
                    weight: _norm(gradient) if gradient else None
                    for weight, gradient in one.gradients.items()
                }
                if one.is_bypassed and not any(norms.values()):
                    self._record.emit(Bypassed(one.loss, list(norms), one.site))
                self._record.emit(WeightsChanged(self._frozen(one), "set"))
                self._record.emit(Backward(one.loss, one.site, norms))
            for score in scores:
                self._record.emit(Measured(score, training=False))

    def _frozen(self, one: Pass) -> list[Value]:
        """JAX has no flag for it: a weight is frozen by `stop_gradient`, or by a mask in Optax."""
        if self._optimizers.freezes:
            return list(one.gradients)
        stopped = {op.inputs[0] for op in ops_behind(one.loss) if op.name == "detach" and op.inputs}
        return [weight for weight in one.gradients if weight in stopped]


def _contents(value: Value, probe: Probe | None) -> Contents | None:
    source = value.source if isinstance(value, Traced) else None
    if source is None or "key" in value.dtype:
        return None
    if not isinstance(source, Var):
        array = source()
        return _copied(array) if array is not None and array.shape == value.shape else None
    is_small = math.prod(value.shape) <= MOST_ELEMENTS
    return (
        probe.contents(source)
        if probe and is_small and getattr(source.aval, "shape", None) == value.shape
        else None
    )


def _copied(array: Any) -> Contents | None:
    if not is_readable(array):
        return None
    elements = to_numpy(array)
    is_whole = elements.size <= MOST_ELEMENTS
    # An odd step visits every column of the usual widths alike.
    kept = np.array(elements if is_whole else elements.flat[:: elements.size // 1024 | 1])
    return Contents(lambda: kept, is_whole)


def _norm(gradient: Traced) -> float:
    """NaN stands for a gradient that is there, but whose numbers are out of sight."""
    if gradient.contents is None:
        return math.nan
    with np.errstate(all="ignore"):
        return float(np.linalg.norm(gradient.contents.array.ravel()))
