"""Which Value each array or tracer is, on both sides of jit, grad, vmap and loops."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend.core import Var

from nnvet.adapters.jax import _compat
from nnvet.model.graph import UNKNOWN, Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.source.frames import current_site

T = TypeVar("T")

ANY_TRACE = object()


@dataclass(slots=True, eq=False, repr=False)
class Traced(Value):
    # Where its numbers can be had: an array that may be gone by then, or a jaxpr's variable.
    source: "weakref.ref[Any] | Var | None" = None
    from_loss: bool = False
    from_gradient: bool = False

    @property
    def held(self) -> Any:
        """Its array, if that is concrete and the script still has it."""
        return self.source() if isinstance(self.source, weakref.ref) else None


@dataclass(eq=False)
class Pass:
    """One differentiation of a loss."""

    loss: Traced
    site: Site
    gradients: dict[Traced, Traced | None]  # by parameter; None where JAX knew it to be zero
    is_bypassed: bool  # whether the function read none of the parameters that it was given


@dataclass(eq=False)
class Scope:
    """A function that JAX is tracing, such as a jitted one or the body of a scan."""

    leaves: Sequence[Any]  # what was passed; the function's last arguments stand for these
    names: Sequence[str] = ()
    sliced: int = 0  # how many of the last leaves it gets a row of at a time
    is_loop: bool = False
    trace: Any = field(default_factory=_compat.current_trace)  # the one around it, or ANY_TRACE
    inputs: dict[int, Traced] = field(default_factory=dict)  # by position in `leaves`
    results: list[list[Traced | None]] = field(default_factory=list)  # of each function traced
    draws: list[tuple[Traced, Traced]] = field(default_factory=list)  # under grad: key and numbers
    renamed: dict[Var, Var] = field(default_factory=dict)  # as its trace ended, before JAX 0.6
    # The outermost scope gathers these for all that are inside it.
    passes: list[Pass] = field(default_factory=list)
    scores: list[Traced] = field(default_factory=list)
    differentiates: bool = False
    runs_script: bool = False  # whether an op came of a line of the user's inside it
    depth: int = field(default_factory=lambda: len(current_site().frames))

    def is_around(self, trace: Any) -> bool:
        return self.trace is ANY_TRACE or self.trace is _compat.trace_around(trace)


def is_array(thing: object) -> bool:
    return isinstance(thing, jax.Array | jax.core.Tracer) or (
        isinstance(thing, np.ndarray) and thing.dtype.kind in "biufc"
    )


class Values:
    def __init__(self, record: Record) -> None:
        self.scopes: list[Scope] = []
        self.gradient_depth = 0  # how many `grad`s the running code is under
        # Asked about an array that has no Value yet, in case a compiled function returned it.
        self.recall: Callable[[Any], Traced | None] = lambda array: None
        self.followed: set[Traced] = set()  # arguments of `grad` that its function has read
        self._record = record
        self._known: dict[int, tuple[weakref.ref[Any], Traced | Callable[[], Traced]]] = {}
        self._mapped: dict[int, tuple[Value, int]] = {}  # the last axis of each size under vmap

    def inside(self, scope: Scope, run: Callable[[], T]) -> T:
        self.scopes.append(scope)
        try:
            return run()
        finally:
            self.scopes.pop()

    def of(self, array: Any) -> Traced:
        entry = self._known.get(id(array))
        if entry and isinstance(entry[1], Traced):
            return entry[1]
        value = entry[1]() if entry and callable(entry[1]) else self._find(array)
        self._remember(array, value)
        if value.source is None:
            value.source = _source(array)
        return value

    def maybe(self, thing: object) -> Traced | None:
        return self.of(thing) if is_array(thing) else None

    def known(self, array: Any) -> Traced | None:
        entry = self._known.get(id(array))
        return entry[1] if entry and isinstance(entry[1], Traced) else None

    def new(self, array: Any, op: Op | None) -> Traced:
        """A Value for `array`, which `op` made."""
        dtype = jax.dtypes.canonicalize_dtype(array.dtype, allow_extended_dtype=True)
        # A size may be symbolic, as in Keras's trial runs.
        shape = tuple([size if isinstance(size, int) else UNKNOWN for size in array.shape])
        value = Traced(shape, str(dtype), op=op)
        if op is None:
            value.site, value.role = current_site(), Role.INPUT
            return value
        value.site = op.site
        op.outputs += (value,)
        passes_gradient = self.gradient_depth > 0 and op.kind is not Kind.LIKE
        if passes_gradient and value.is_float and op.name != "detach":
            value.tracks_gradient = any(operand.tracks_gradient for operand in op.inputs)
        for operand in op.inputs if op.kind is not Kind.LIKE else ():
            if isinstance(operand, Traced):
                value.from_loss |= operand.from_loss
                value.from_gradient |= operand.from_gradient
        return value

    def assign(self, array: Any, value: Traced) -> None:
        """`array` is `value`. So is what it wraps, which grad or vmap may hand back."""
        if value.role is not Role.PARAMETER or not isinstance(array, jax.core.Tracer):
            value.source = _source(array)
        self._remember(array, value)
        entry: Traced | Callable[[], Traced] = value
        while (inner := _compat.wrapped_by(array)) is not None and id(inner) not in self._known:
            axis = _compat.mapped_axis(array)
            if axis is not None:
                entry = partial(self._leave_vmap, entry, axis, _compat.typeof(inner))
            self._remember(inner, entry)
            array = inner

    def derive(self, name: str, kind: Kind, source: Value, array: Any, **args: Any) -> Traced:
        """A Value for `array`, which a transformation made of `source` unasked."""
        op = Op(name, kind, (source,), current_site(), args=args, call=self._record.call)
        value = self.new(array, self._record.add(op))
        value.tracks_gradient = source.tracks_gradient
        if source.role is Role.PARAMETER:  # one of a stack of layers, or a carried weight
            value.role, value.name, value.owner = source.role, source.name, source.owner
            value.site = source.site
        return value

    def _remember(self, array: Any, entry: Traced | Callable[[], Traced]) -> None:
        known, key = self._known, id(array)
        known[key] = weakref.ref(array, lambda _: known.pop(key, None)), entry

    def _find(self, array: Any) -> Traced:
        if not isinstance(array, jax.core.Tracer):
            return self.recall(array) or self.new(array, None)
        inner, axis = _compat.wrapped_by(array), _compat.mapped_axis(array)
        if not is_array(inner):
            return self._argument(array) or self.new(array, None)
        outer = self.of(inner)
        if axis is None:
            self.followed.add(outer)
            return outer
        self._mapped[outer.shape[axis]] = outer, axis
        return self.derive("vmap", Kind.SPLIT, outer, array, axis=axis)

    def _leave_vmap(self, entry: Traced | Callable[[], Traced], axis: int, kind: Any) -> Traced:
        example = entry if isinstance(entry, Traced) else entry()
        along = self._mapped.get(kind.shape[axis])
        return self.derive("vmap", Kind.STACK, example, kind, axis=axis, along=along)

    def _argument(self, tracer: Any) -> Traced | None:
        trace, position, count = _compat.as_argument(tracer) or (None, 0, 0)
        scope = next((scope for scope in reversed(self.scopes) if scope.trace is trace), None)
        if scope is None or (position := position + len(scope.leaves) - count) < 0:
            return None
        outer = self.maybe(scope.leaves[position]) or self.new(tracer, None)
        if position >= len(scope.leaves) - scope.sliced:
            value = self.derive("scan", Kind.SPLIT, outer, tracer, axis=0)
        elif outer.shape != tracer.shape:
            return None
        else:
            value = self.derive("carry", Kind.COPY, outer, tracer) if scope.is_loop else outer
        if scope.names and not value.name:
            value.name = scope.names[position]
        scope.inputs[position] = value
        return value


def _source(array: Any) -> "weakref.ref[Any] | Var | None":
    *_, base = _compat.layers_of(array)
    if isinstance(base, jax.core.Tracer):
        return _compat.variable_of(base)
    return weakref.ref(base) if is_array(base) else None
