"""Runs a stretch of the tape again, an op at a time, and ties gradient code to its forward ops."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import islice
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Var, jaxpr_as_fun

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax._compat import jaxprs_in_params
from nnvet.adapters.jax.replay.interpreter import Context, Held, Interpreter
from nnvet.adapters.jax.replay.meshes import without_mesh
from nnvet.adapters.jax.trace.arrays import has_nan, is_finite
from nnvet.adapters.jax.trace.effects import is_pure
from nnvet.adapters.jax.trace.equation_groups import EquationGroup
from nnvet.adapters.jax.trace.programs import size_of
from nnvet.adapters.jax.trace.tape import Run
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.origin import is_bad
from nnvet.engine.capture import UnfaithfulError
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record

# Past so many ops, a turn of a loop runs compiled, unless it is one in which something goes bad.
OPS_IN_FULL = 3000
MOST_BAD_TURNS = 8
MOST_BYTES = 4 << 30
_TESTS = ("lt", "le", "gt", "ge", "isnan", "isfinite")


class _Lasting(Record):
    """Numbers its ops, and never lets go of one."""

    def add(self, op: Op) -> Op:
        super().add(op)
        self.recent_ops.clear()
        return op


class Replay(Interpreter):
    def __init__(self, given: Callable[[Any], Held], losses: Collection[Span | None]) -> None:
        super().__init__(_Lasting())
        self.held: dict[int, Held] = {}  # by the `id` of the array that the script had
        self.losses: list[Value] = []
        self.compared: list[Value] = []
        self.iterations: dict[Op, int] = {}
        self._given = given
        self._loss_spans = losses
        self._forward: dict[tuple[Span, ...], list[Op]] = defaultdict(list)
        self._compiled: dict[ClosedJaxpr, Callable[..., Any]] = {}
        self._is_pure = cache(is_pure)
        self._ops = self._bad_turns = self._bytes = 0

    def play(self, runs: Sequence[Run]) -> None:
        """Fill `held` for the inputs and the outputs of `runs`."""
        variables: dict[int, Var] = {}
        inputs, eqns = [], []
        for run in runs:
            _check_effects(run)
            for array in run.inputs or ():
                if id(array) not in variables:
                    self.held[id(array)] = self._given(array)
                    variables[id(array)] = _compat.new_variable(self.held[id(array)].array)
                    inputs.append(id(array))
            read = [variables[id(array)] for array in run.inputs or ()]
            made = list(map(_compat.new_variable, run.outputs))
            eqns.append(_compat.new_eqn(read, made, run.primitive, run.params, run.source))
            for array, var in zip(run.outputs, made, strict=True):
                variables.setdefault(id(array), var)
        results = [key for run in runs for key in map(id, run.outputs) if key not in self.held]
        jaxpr = _compat.new_jaxpr(
            [variables[key] for key in inputs], [variables[key] for key in results], eqns
        )
        if jax.process_count() > 1:  # on its mesh, any op may be a collective
            jaxpr = without_mesh(jaxpr)
        made_again = self.run(jaxpr, [self.held[key] for key in inputs])
        self.held.update(zip(results, made_again, strict=True))

    def constant(self, array: Any, context: Context) -> Held:
        return self._given(array)

    def add(self, op: Op, results: Sequence[Any]) -> list[Held]:
        self._ops += 1
        self._bytes += size_of(results)
        if self._bytes > MOST_BYTES:
            raise UnfaithfulError("the compiled call is too long to run an op at a time")
        return super().add(op, results)

    def iterate(self, body: ClosedJaxpr, inputs: list[Held], context: Context) -> list[Held]:
        if self._ops < OPS_IN_FULL or not self._is_pure(body):
            return self.run(body, inputs, context)
        if body not in self._compiled:
            self._compiled[body] = jax.jit(jaxpr_as_fun(body))
        arrays = [one.array for one in inputs]
        results = self._compiled[body](*arrays)
        goes_bad = not all(map(is_finite, results)) and not any(map(has_nan, arrays))
        if goes_bad and (self._bad_turns < MOST_BAD_TURNS or any(map(has_nan, results))):
            self._bad_turns += 1
            if self._bad_turns < 4 * MOST_BAD_TURNS:
                return self.run(body, inputs, context)
        kind = Kind.GRADIENT if context.is_backward else Kind.OTHER
        return self.add(Op("loop", kind, tuple(one.value for one in inputs), context.site), results)

    def wrote(self, op: Op, unit: EquationGroup, context: Context) -> None:
        if context.iteration is not None:
            self.iterations[op] = context.iteration
        if op.name in _TESTS:
            self.compared += op.inputs
        if "jvp(" not in context.transforms and not context.is_backward:
            return
        at_site = self._forward[op.site.spans]
        if op.kind is Kind.EXPAND and at_site and op.inputs == at_site[-1].outputs:
            return  # `keepdims`
        if context.is_backward or (not unit.leads and at_site and op.site.direct):
            op.kind, op.forward = Kind.GRADIENT, _forward_of(op, at_site)
            return
        at_site.append(op)
        self._split_slopes(op)
        first = op.outputs[0] if op.outputs else None
        if first and first.is_float and not first.shape and op.site.span in self._loss_spans:
            self.losses.append(first)

    def _split_slopes(self, op: Op) -> None:
        """Under `grad`, a function such as `norm` also returns what its backward pass will need."""
        if len(op.outputs) < 2 or op.kind is Kind.SPLIT or is_bad(op.outputs[0]):
            return
        slopes = tuple(filter(is_bad, op.outputs[1:]))
        if slopes:
            derived = self._record.add(Op(op.name, Kind.GRADIENT, op.inputs, op.site, forward=op))
            derived.outputs = slopes
            op.outputs = tuple(value for value in op.outputs if value not in slopes)
            for value in slopes:
                value.op = derived
            if op in self.iterations:
                self.iterations[derived] = self.iterations[op]


def _forward_of(op: Op, candidates: list[Op]) -> Op | None:
    """Of the forward ops at the same place in the source, the one whose numbers `op` uses."""
    if len(candidates) < 2:
        return next(iter(candidates), None)
    nearby = islice(ancestors(*reversed(op.inputs), through=_is_saved), 16)
    recent = candidates[:-OPS_IN_FULL:-1]
    for value in nearby:
        if value.op and value.op.forward in recent and value.op.kind is Kind.GRADIENT:
            if value.op.number < recent[0].number + 8:  # a slope, saved by the forward pass
                return value.op.forward
        elif found := next((f for f in recent if value in (*f.outputs, *f.inputs)), None):
            return found
    return candidates[-1]


def _is_saved(value: Value) -> bool:
    return value.op is not None and value.op.kind in (Kind.COPY, Kind.CAST, Kind.EXPAND)


def _check_effects(run: Run) -> None:
    """A print is left out of a replay. Anything else that reaches outside would happen twice."""
    effects = (effect for code in jaxprs_in_params(run.params) for effect in code.effects)
    if run.primitive.name == "io_callback" or any("Debug" not in type(e).__name__ for e in effects):
        raise UnfaithfulError("the compiled function has side effects")
