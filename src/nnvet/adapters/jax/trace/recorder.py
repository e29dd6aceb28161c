"""Writes the operations that a script calls into the record, eagerly or as JAX traces them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

import jax
import numpy as np

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.settings import is_dense, settings_of
from nnvet.adapters.jax.trace.values import Traced, Values, is_array
from nnvet.adapters.threads import COMPUTES, Threads
from nnvet.hooks.around import Gate, Hooks
from nnvet.hooks.patches import Function, Setting
from nnvet.model.graph import Call, Foreign, Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE
from nnvet.model.record import Record
from nnvet.source.frames import current_site

T = TypeVar("T")

CHECK = "jax"
WATCHED = "ops, gradients and compiled calls were watched"
# Tracing happens once, so it is always watched. An eager op is watched while this allowance lasts.
EAGER_OPS = 20_000
LATE_EAGER_OPS = 1500  # left after the first steps, and given again when an op meets a new shape
FIRST_STEPS = 6  # the rules need a few updates to compare
STEPS_BEFORE_ARMED = 8  # the armed step's inputs may be made some steps ahead
MOST_RENEWALS = 20  # a script that keeps doing something new must still settle
MOST_ITEMS = 256  # of a list among the arguments


class WrittenOp(Op):
    """Reads its settings only if a rule asks for them."""

    __slots__ = ("read",)
    read: Callable[[], Mapping[str, Any]] | None

    def _read_args(self) -> Mapping[str, Any]:
        return self.read() if self.read else {}

    def release(self) -> None:
        super().release()
        self.read = None


class Recorder:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.values = Values(record)
        self.after_op: list[Callable[[Op], None]] = []
        self.weights_read: list[tuple[Value, Any]] = []  # by the latest op outside `grad`
        self.busy = False  # inside an op, whose parts are not the script's
        self.paused = False  # in nnvet's own use of JAX, or detached
        self.step = 0  # ahead of the record's, which waits for a step's results
        self.update = NOWHERE  # where a parameter last took a step
        self.last_op = 0  # its number
        self.threads = Threads.of(record)
        self.hooks = Hooks(record, self._recover)
        self._allowance = EAGER_OPS
        self._renewals = 0
        self._failure: tuple[int, type, Op] | None = None
        self._escape: tuple[int, type, Call] | None = None

    def hook(
        self, around: Function, when: Gate | None = None, check: str = CHECK
    ) -> Callable[[Function], Function]:
        """For `Patches.wrap`. Unless `when` says otherwise, it hears the script's own calls."""
        return self.hooks.around(check, around, when or self.is_outside_op)

    def _recover(self) -> None:
        self.busy = self.paused = False

    def is_outside_op(self) -> bool:
        return not (self.busy or self.paused) and self.threads.claims(COMPUTES)

    @property
    def is_on(self) -> bool:
        return not self.paused and self.threads.claims(COMPUTES)

    @property
    def sees_eager(self) -> bool:
        return self._allowance > 0

    def listens(self) -> bool:
        if self.busy or self.paused or not (self._allowance > 0 or self.values.scopes):
            return False
        return self.threads.claims(COMPUTES)

    @property
    def is_listening(self) -> bool:
        return self.listens()

    def spend(self) -> None:
        self._allowance -= not self.record.options.trace_everything

    def renew(self) -> None:
        """Something is new, so a fault may be about to show."""
        if not self.sees_eager and self._renewals < MOST_RENEWALS:
            self._renewals += 1
            self._allow(LATE_EAGER_OPS)

    @property
    def is_armed(self) -> bool:
        """Whether a rerun came back for this step, or for one that may have inherited its fault."""
        armed = self.record.options.armed_step
        return armed is not None and armed - STEPS_BEFORE_ARMED <= self.step <= armed

    def next_step(self) -> None:
        self.step += 1
        if self.is_armed:
            self._allow(EAGER_OPS)
        elif self.step >= FIRST_STEPS:
            self._allowance = min(self._allowance, LATE_EAGER_OPS)

    def _allow(self, ops: int) -> None:
        self._allowance = ops
        _compat.forget_fast_paths()

    def pause(self) -> Setting:
        return Setting(self, "paused", True)

    def with_busy(self, busy: bool, run: Callable[[], T]) -> T:
        before, self.busy = self.busy, busy
        try:
            return run()
        finally:
            self.busy = before

    def observe(
        self, run: Callable[[], T], describe: Callable[[], Op], results: Callable[[T], Any] | None
    ) -> T:
        """Run one op. With no `results`, or if nothing is recorded, only an error is noted."""
        if not self.is_outside_op():
            return run()
        results = results if self._allowance > 0 or self.values.scopes else None
        try:
            returned = self.with_busy(True, run)
        except Exception as error:
            self.refused(error, describe)
            raise
        if results:
            self.add(describe(), jax.tree.leaves(results(returned)))
        return returned

    def refused(self, error: Exception, describe: Callable[[], Op | None]) -> None:
        """Note the op that raised `error`, unless an op inside it is known to have."""
        if self.refuser(error) is None and (op := describe()):
            self._failure = id(error), type(error), self.record.add(op)

    def refuser(self, error: BaseException) -> Op | None:
        identity, kind, op = self._failure or (0, None, None)
        return op if (identity, kind) == (id(error), type(error)) else None

    def escaped(self, error: Exception, call: Call) -> None:
        """Note the innermost layer that `error` has left."""
        if self.layer_left_by(error) is None:
            self._escape = id(error), type(error), call

    def layer_left_by(self, error: BaseException) -> Call | None:
        identity, kind, call = self._escape or (0, None, None)
        return call if (identity, kind) == (id(error), type(error)) else None

    def describe(
        self,
        spelling: str,
        meaning: tuple[str, Kind],
        function: Function | None,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Op:
        found: list[Value] = []
        self.weights_read = []
        operands = tuple(self._plain(argument, found) for argument in args)
        given = {name: self._plain(argument, found) for name, argument in kwargs.items()}
        if function:
            given = _by_name(function, operands) | given
        (name, kind), inputs = meaning, tuple(found)
        if spelling == "dot_general" and is_dense(given, inputs):
            name, kind = "linear", Kind.LINEAR
        elif spelling == "integer_pow":
            operands += (given["y"],)
        op = WrittenOp(name, kind, inputs, current_site(), operands, call=self.record.call)
        op.read = partial(settings_of, spelling, kind, given, inputs)
        return op

    def add(self, op: Op, results: Sequence[Any]) -> None:
        # An array that is handed back as it came, as `asarray` may do, keeps its Value.
        arrays = [
            one for one in results if is_array(one) and self.values.known(one) not in op.inputs
        ]
        if not arrays:
            return
        for array in arrays:
            weight = None if self.values.gradient_depth else _updated(op, array)
            self.values.assign(array, weight or self.values.new(array, op))
            self.update = op.site if weight else self.update
        self.record.add(op)
        if not self.last_op:
            self.record.passed(CHECK, WATCHED)
        self.last_op = op.number
        if scopes := self.values.scopes:
            scopes[0].runs_script |= len(op.site.frames) > scopes[0].depth
        else:
            self.spend()
        for listener in self.after_op:
            listener(op)

    def _plain(self, thing: Any, found: list[Value]) -> Any:
        """`thing` as the record keeps it. The Values in it are added to `found`."""
        if is_array(thing):
            found.append(self.values.of(thing))
            if found[-1].role is Role.PARAMETER and not self.values.gradient_depth:
                self.weights_read.append((found[-1], thing))
            return found[-1]
        if isinstance(thing, list | tuple) and len(thing) <= MOST_ITEMS:
            return tuple(self._plain(part, found) for part in thing)
        if isinstance(thing, np.generic):
            return thing.item()
        if isinstance(thing, slice):
            return slice(*self._plain((thing.start, thing.stop, thing.step), found))
        is_plain = thing is None or thing is ... or isinstance(thing, int | float | str | np.dtype)
        return thing if is_plain else Foreign(type(thing).__name__)


def _updated(op: Op, result: Any) -> Traced | None:
    """The parameter that `op` takes a step from. It stays the same Value, as elsewhere."""
    if op.name == "where" and len(op.inputs) == 3 and op.inputs[1] is op.inputs[2]:
        kept = op.inputs[1]  # a step that is skipped if its gradient is bad
        return kept if isinstance(kept, Traced) and kept.role is Role.PARAMETER else None
    if op.name not in ("add", "sub") or len(op.inputs) != 2:
        return None
    for weight, change in (op.inputs, op.inputs[::-1]):
        is_weight = weight.role is Role.PARAMETER and weight.shape == result.shape
        is_step = isinstance(change, Traced) and change.from_gradient
        if is_weight and is_step and isinstance(weight, Traced):
            return weight
    return None


def _by_name(function: Function, operands: tuple[Any, ...]) -> dict[str, Any]:
    names, defaults = _signature(function)
    given = defaults | dict(zip(names, operands, strict=False))
    return given | ({"args": operands[len(names) :]} if len(operands) > len(names) else {})


@lru_cache(maxsize=1024)
def _signature(function: Function) -> tuple[list[str], dict[str, Any]]:
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names, {
        p.name: p.default for p in parameters if p.name == "axis" and p.default != p.empty
    }
