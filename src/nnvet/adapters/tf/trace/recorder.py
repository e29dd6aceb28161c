"""Writes TensorFlow's eager ops into the record."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import tensorflow as tf

from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.trace.values import Values, elements
from nnvet.adapters.tf.trace.vocabulary import Meaning, TfOp, meaning_of
from nnvet.adapters.threads import COMPUTES, Threads
from nnvet.hooks.around import Hooks, Proceed, after
from nnvet.hooks.patches import Function, Patches, Setting
from nnvet.model.events import Event, Measured
from nnvet.model.graph import Foreign, Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.source.frames import Author, author_of, error_chain, site_of

CHECK = "tensorflow-ops"

_FLAT = {"floor", "ceil", "floor_div", "py_func"}  # their gradient functions give None
_BATCH_OPS = {"iterator_get_next", "optional_get_value"}
# How Keras unwraps each batch, which it hands straight to its step.
_UNWRAPPING = {"OptionalHasValue", "OptionalGetValue"}
_SIZE_OPS = {"Shape", "ShapeN", "Size", "Rank", "VariableShape", "BroadcastGradientArgs"}
_DATALESS = {*_SIZE_OPS, "IteratorGetNextAsOptional"}
_WRITES = {"AssignVariableOp": "assign", "AssignAddVariableOp": "add", "AssignSubVariableOp": "sub"}
_KERAS = Path(tf.__file__).parents[1] / "keras" / "src"
# A call that passes through these folders alone is still the user's own call of the op.
_THIN = tuple(map(str, (Path(tf.__file__).parent, _KERAS / "ops", _KERAS / "backend")))

live_recorders: set["Recorder"] = set()


class Recorder:
    """Records while installed, on the watched thread."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.values = Values()
        self._failure: tuple[tuple[int, str], Op] | None = None
        self.readers: dict[Value, list[Op]] = {}  # the taped ops of this step, by what they read
        self.guard: _compat.OpHook | None = None  # stands between an op and its execution
        self.emit: Callable[[Event], None] = record.emit  # a rerun passes on only some events
        self.on_export: Callable[[Value, Any], None] = lambda value, data: None
        self.on_write: Callable[[Op], None] = lambda write: None  # to a weight
        self.threads = Threads.of(record)
        self.hooks = Hooks(record, partial(setattr, self, "_is_paused", False))
        self.hooks.is_strict = lambda: self.is_rerunning
        self._is_paused = False
        self._sightings: Counter[object] = Counter()

    def install(self, patches: Patches) -> None:
        hooker = partial(self.hooks.around, CHECK, when=self._hears_ops)
        _compat.hook_ops(patches, hooker, self._execute, self._wants)
        _compat.hook(patches, "use variable", self.hooks.around(CHECK, after(self._variable_seen)))
        with self.record.shield("tensorflow-conversions"):
            _compat.hook(patches, "export", self._after(self._exported))
            _compat.hook(patches, "print", self._after(self._printed))
            _compat.hook(patches, "import", self._after(self._imported))
        patches.on_undo(self.let_go)
        live_recorders.add(self)
        patches.on_undo(lambda: live_recorders.remove(self))

    def hook(
        self, around: Function, check: str = CHECK, doing: int = COMPUTES
    ) -> Callable[[Function], Function]:
        """For `Patches.wrap`. To call the original is a sign of `doing` that."""
        claims = self.threads.claims
        return self.hooks.around(check, around, lambda: not self._is_paused and claims(doing))

    @property
    def is_on(self) -> bool:
        return not self._is_paused and self.threads.claims(COMPUTES)

    @property
    def is_rerunning(self) -> bool:
        return self.emit != self.record.emit

    def paused(self, pause: bool = True) -> AbstractContextManager[None]:
        if not self.threads.claims():
            return nullcontext()
        return Setting(self, "_is_paused", pause)

    def let_go(self) -> None:
        """Forget the numbers of the stretch that has ended."""
        self.values.let_go()
        self.readers.clear()

    def value_of(self, thing: object) -> Value | None:
        if isinstance(thing, tf.IndexedSlices):
            thing = thing.values
        elif hasattr(type(thing), "__tf_tensor__") and not isinstance(thing, tf.Tensor):
            # Keras keeps the real variable inside its own.
            inner = getattr(thing, "_value", None)
            thing = inner if isinstance(inner, tf.Variable) else thing
        if isinstance(thing, tf.Variable):
            value = self.values.of_variable(thing, here())
            return self.values.with_contents(value, thing)
        return self.values.of_tensor(thing, here()) if isinstance(thing, tf.Tensor) else None

    def refuser(self, error: BaseException) -> Op | None:
        """The op that raised `error`, unless that is a whole compiled function."""
        failure, op = self._failure or (None, None)
        is_cause = any(failure == _identity(one) for one in error_chain(error))
        return op if op and op.kind is not Kind.OPAQUE and is_cause else None

    def is_due(self, key: object) -> bool:
        """True the first few times that `key` is seen, and ever more rarely after."""
        count = self._sightings[key] = self._sightings[key] + 1
        return count <= 4 or count.bit_count() == 1 or self.is_rerunning

    def add(self, op: Op, results: Sequence[Any], is_flat: bool = False) -> None:
        role = Role.BATCH if op.name in _BATCH_OPS else Role.COMPUTED
        op.outputs = tuple([self.values.new(tensor, op.site, role) for tensor in results])
        tracked = _compat.is_taping() and any(value.tracks_gradient for value in op.inputs)
        passes = tracked and not is_flat and op.name not in _FLAT
        for value in op.outputs:
            value.op = op if role is Role.COMPUTED else None
            value.tracks_gradient = passes and value.is_float
        self.record.add(op)
        if tracked:
            self.readers.setdefault(op.inputs[0], []).append(op)

    def _after(self, seen: Callable[[Any, Any], None]) -> Callable[[Function], Function]:
        """Call `seen(first argument, result)`, paused."""

        def around(proceed: Proceed, first: Any, /, *args: Any, **kwargs: Any) -> None:
            self._unheard(seen, first, proceed(first, *args, **kwargs))

        return self.hook(around)

    def _unheard(self, action: Callable[..., None], *arguments: Any) -> None:
        """As `paused`, at a cost fit for every op."""
        self._is_paused = True
        try:
            action(*arguments)
        finally:
            self._is_paused = False

    def _hears_ops(self) -> bool:
        return (self.guard is not None or not self._is_paused) and self.threads.claims(COMPUTES)

    def _wants(self, op_type: str) -> bool:
        return self.guard is not None or op_type not in _UNWRAPPING or self.is_due(op_type)

    def _execute(
        self, run: Callable[[], Any], op_type: str, inputs: list[Any], attributes: Sequence[Any]
    ) -> Any:
        try:
            result = self.guard(run, op_type, inputs, attributes) if self.guard else run()
        except (tf.errors.OpError, _compat.NotOk) as error:
            if not self._is_paused:
                self._unheard(self._failed, error, op_type, inputs, attributes)
            raise
        if not self._is_paused and op_type not in _DATALESS:
            self._unheard(self._ran, result, op_type, inputs, attributes)
        return result

    def _failed(
        self, error: Exception, op_type: str, inputs: list[Any], attributes: Sequence[Any]
    ) -> None:
        op = self._op(meaning_of(op_type, attributes), inputs, attributes)
        self._failure = (_identity(error), self.record.add(op))

    def _ran(self, result: Any, op_type: str, inputs: list[Any], attributes: Sequence[Any]) -> None:
        if op_type == "ReadVariableOp":
            if variable := self.values.known(inputs[0]):
                variable.owner = variable.owner or (self.record.call and self.record.call.component)
                self.values.bind(result[0] if isinstance(result, list) else result, variable)
            return
        if op_type in _WRITES:
            self._wrote(_WRITES[op_type], *inputs)
            return
        results = [result] if isinstance(result, _compat.EagerTensor) else list(result or ())
        meaning = meaning_of(op_type, attributes)
        if meaning.kind is not Kind.EXPORT and not self._is_data(meaning, inputs, results):
            return
        op = self._op(meaning, inputs, attributes)
        self.add(op, results, _compat.is_flat(op_type))
        is_scalar = len(results) == 1 and not op.outputs[0].shape and op.outputs[0].is_float
        if is_scalar and op.kind in (Kind.REDUCE, Kind.LOSS) and self.is_due(op.site):
            self.emit(Measured(op.outputs[0], op.taped))

    def _wrote(self, name: str, handle: Any, source: Any) -> None:
        weight = self.values.known(handle)
        if weight and weight.role is Role.PARAMETER and isinstance(source, _compat.EagerTensor):
            site = here()
            inputs = (weight, self.values.of_tensor(source, site))
            self.on_write(Op(name, Kind.ASSIGN, inputs, site))

    def _is_data(self, meaning: Meaning, inputs: list[Any], results: list[Any]) -> bool:
        """False for the arithmetic on sizes that most of TensorFlow's functions begin with."""
        if not results or results[0].dtype in (tf.resource, tf.variant):
            return False
        return (
            not _may_be_sizes(results[0])
            or meaning.kind in (Kind.CREATE, Kind.OTHER)
            or any(isinstance(self.values.known(given), Value) for given in inputs)
        )

    def _op(self, meaning: Meaning, inputs: list[Any], attributes: Sequence[Any]) -> TfOp:
        site, places = here(), meaning.data
        chosen = range(len(inputs))[places] if isinstance(places, slice) else places
        operands = tuple([self._operand(inputs[place], site) for place in chosen])
        values = tuple([operand for operand in operands if isinstance(operand, Value)])
        op = TfOp(meaning.name, meaning.kind, values, site, operands, call=self.record.call)
        op.settings = [given for place, given in enumerate(inputs) if place not in chosen]
        op.attributes, op.read, op.taped = attributes, meaning.read, _compat.is_taping()
        return op

    def _operand(self, given: Any, site: Site) -> Any:
        if isinstance(given, _compat.EagerTensor):
            known = self.values.known(given)
            if isinstance(known, int | float):
                return known
            return self.values.of_tensor(given, site)
        if isinstance(given, int | float):
            return given
        return self.value_of(given) or self._entered(np.asarray(given), given, site)

    def _entered(self, array: Any, data: Any, site: Site) -> Value:
        """Record that `data` has become `array`."""
        source = Foreign(type(data).__name__, str(getattr(data, "dtype", "")), tuple(array.shape))
        op = Op("convert_to_tensor", Kind.IMPORT, (), site, (source,), {"source": source})
        op.call = self.record.call
        self.add(op, [array])
        return op.outputs[0]

    def _imported(self, data: Any, tensor: Any) -> None:
        if isinstance(data, int | float):
            self.values.bind(tensor, data)
        elif tensor is not data and not _may_be_sizes(tensor):
            self._entered(tensor, data, here())

    def _exported(self, tensor: Any, data: Any) -> None:
        value = self.values.known(tensor)
        if isinstance(value, Value):
            name, args = ("numpy", {}) if value.shape else ("item", {"result": data})
            self.add(Op(name, Kind.EXPORT, (value,), here(), None, args, self.record.call), ())
            if value.is_float:
                self.on_export(value, data)

    def _printed(self, tensor: Any, text: str) -> None:
        value = self.values.known(tensor)
        if isinstance(value, Value) and value.is_float:
            self.on_export(value, elements(tensor))

    def _variable_seen(
        self, variable: Any, /, initial_value: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """Runs while graphs are traced too, since a rerun must know what it may write."""
        if self.values.known(_compat.handle_of(variable)):
            return
        value = self.values.of_variable(variable, here())
        source = self.values.known(initial_value)
        if isinstance(source, Value):
            value.op = Op("parameter", Kind.PARAMETER, (source,), value.site)
            value.op.outputs = (value,)
            self.record.add(value.op)


def _identity(error: BaseException) -> tuple[int, str]:
    """To keep the error itself would keep every tensor of the failed call alive."""
    return id(error), type(error).__name__


def _may_be_sizes(tensor: Any) -> bool:
    return tensor.dtype in (tf.int32, tf.int64) and len(tensor.shape) < 2 and sum(tensor.shape) < 8


def here() -> Site:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        file = frame.f_code.co_filename
        if not file.startswith(_THIN) and author_of(file) is not Author.NNVET:
            break
        frame = frame.f_back
    return site_of(frame)
