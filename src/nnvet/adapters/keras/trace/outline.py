"""A data flow with one op for each of Keras's own layers, the same on every back end.

It lies beside the finer flow that the back end's adapter records, and joins that flow wherever
the user's own code has computed a tensor.
"""

import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.trace.authors import is_own
from nnvet.adapters.keras.trace.backends import Backend
from nnvet.adapters.keras.trace.vocabulary import (
    activation_of,
    meaning_of,
    settings_of,
    weight_shape,
)
from nnvet.analysis.trees import flatten
from nnvet.hooks.identity import IdentityMap
from nnvet.model.graph import UNKNOWN, Call, Component, Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.model.record import Record
from nnvet.source.frames import error_chain

MOST_TWINS = 2000  # the values of a recent step; older ones are not asked for


@dataclass(slots=True)
class Note:
    """What nnvet knows of one layer, symbolic operation or loss."""

    component: Component
    name: str
    kind: Kind
    weight: Value | None = None
    has_run: bool = False  # on real or traced tensors, without an error


class LayerOp(Op):
    __slots__ = ("operation", "weight")

    operation: weakref.ref[Any]
    weight: Value | None

    def _read_args(self) -> Mapping[str, Any]:
        operation = self.operation()
        return {} if operation is None else settings_of(operation, self.inputs, self.weight)


class Outline:
    def __init__(self, record: Record, backend: Backend) -> None:
        self.record = record
        self.backend = backend
        self.call: Call | None = None  # the innermost layer call in progress
        self.is_fed = False  # whether `fit` or `evaluate` is running, and so hands out the batches
        self.inside_stock = False  # whether one of Keras's own layers is running, as one op
        self.notes: IdentityMap[Any, Note] = IdentityMap()
        self._values: dict[int, tuple[weakref.ref[Any], Value]] = {}
        self._twins: deque[tuple[Value, Value]] = deque(maxlen=MOST_TWINS)  # the back end's, ours
        self._failed_error = 0
        self._failure: tuple[str, Op | None, Call | None] | None = None

    @property
    def is_resting(self) -> bool:
        return self.backend.is_resting() and not _compat.in_symbolic_scope()

    def note_of(self, thing: Any, built: Site = NOWHERE) -> Note:
        note: Note | None = self.notes.get(thing)
        if note is None:
            component = Component(type(thing).__name__, built, is_users=is_own(thing))
            note = self.notes[thing] = Note(component, *meaning_of(thing))
        return note

    def known(self, tensor: Any) -> Value | None:
        entry = self._values.get(id(tensor))
        return entry and entry[1]

    def value_of(self, tensor: Any, site: Site) -> Value:
        if known := self.known(tensor):
            return known
        if (maker := _compat.maker_of(tensor)) is not None:
            site = self.note_of(maker).component.built  # that of a model's `Input`
        return self.theirs(tensor) or self.bind(tensor, describe(tensor, site, Role.INPUT))

    def values_in(self, thing: Any, site: Site) -> tuple[Value, ...]:
        return tuple([self.value_of(array, site) for array in arrays_in(thing)])

    def theirs(self, tensor: Any) -> Value | None:
        """What the back end's adapter calls `tensor`."""
        return None if isinstance(tensor, keras.KerasTensor) else self.record.value_of(tensor)

    def note_batch(self, data: Any) -> None:
        for value in filter(None, map(self.theirs, arrays_in(data))) if self.is_fed else ():
            if value.role is Role.INPUT and value.shape:
                value.role = Role.BATCH

    def stand_for(self, tensor: Any, value: Value) -> None:
        self.bind(tensor, value)
        if theirs := self.theirs(tensor):
            self._twins.append((theirs, value))

    def graft(self) -> None:
        """Lead the back end's flow into this one, in which a size comes from a layer's line."""
        for theirs, ours in self._twins:
            if theirs is not ours:
                call = ours.op.call if ours.op else None
                theirs.op = Op("clone", Kind.COPY, (ours,), ours.site, call=call)
                theirs.op.outputs, theirs.op.number = (theirs,), ours.op.number if ours.op else 0
                theirs.site = ours.site
        self._twins.clear()

    def bind(self, tensor: Any, value: Value) -> Value:
        values, key = self._values, id(tensor)
        values[key] = (weakref.ref(tensor, lambda _: values.pop(key, None)), value)
        return value

    def op_of(self, operation: Any, inputs: tuple[Value, ...], site: Site) -> Op:
        note = self.note_of(operation)
        is_built = getattr(operation, "built", False)
        if is_built and note.weight is None and (shape := weight_shape(operation, note.kind)):
            built = note.component.built
            note.weight = Value(shape, operation.variable_dtype, "cpu", True, None, built)
            note.weight.role, note.weight.owner = Role.PARAMETER, note.component
            note.weight.name = "kernel"
        read = (*inputs, note.weight) if note.weight else inputs
        op = LayerOp(note.name, note.kind, read, site, call=self.call)
        op.operation, op.weight = weakref.ref(operation), note.weight
        return op

    def add(self, op: Op, tensors: Sequence[Any], layer: Any = None) -> None:
        """`op` made `tensors`, by way of `layer`'s activation if it has one."""
        op.outputs = tuple([describe(tensor, op.site, op=op) for tensor in tensors])
        self.record.add(op)
        if len(tensors) == 1 and (activation := activation_of(layer)):
            after = Op(*activation, op.outputs, op.site, args={"axis": -1}, call=op.call)
            self.add(after, tensors)
        else:
            for tensor, value in zip(tensors, op.outputs, strict=True):
                is_new = self.theirs(tensor) not in op.inputs and not self.known(tensor)
                (self.stand_for if is_new else self.bind)(tensor, value)

    def failed(self, error: BaseException, op: Op | None) -> None:
        """Keep the innermost failure. Keras raises a new error at each level."""
        if not self.has_seen(error):
            self._failure = (_identity(error), op and self.record.add(op), self.call)
            self._failed_error = id(error)

    def forget_failure(self) -> None:
        self._failure = None

    def has_seen(self, error: BaseException) -> bool:
        is_same = self._failed_error in map(id, error_chain(error))
        return is_same and self.failure_of(error) is not None

    def failure_of(self, error: BaseException) -> tuple[Op | None, Call | None] | None:
        if self._failure and self._failure[0] in map(_identity, error_chain(error)):
            return self._failure[1:]
        return None


def _identity(error: BaseException) -> str:
    """To keep the error itself would keep its frames alive. A replay raises one that is alike."""
    return f"{type(error).__name__}{error.args}"


def describe(tensor: Any, site: Site, role: Role = Role.COMPUTED, op: Op | None = None) -> Value:
    shape = tuple([size if isinstance(size, int) else UNKNOWN for size in tensor.shape])
    dtype = getattr(tensor.dtype, "name", None) or str(tensor.dtype).removeprefix("torch.")
    return Value(shape, dtype, op=op, site=site, role=role)


def is_array(thing: Any) -> bool:
    shape = getattr(thing, "shape", None)
    has_rank = shape is not None and getattr(shape, "rank", 0) is not None
    return has_rank and hasattr(thing, "dtype") and type(thing).__weakrefoffset__ != 0


def arrays_in(thing: Any) -> list[Any]:
    return list(filter(is_array, flatten(thing)))
