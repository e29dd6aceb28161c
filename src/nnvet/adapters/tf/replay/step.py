"""Runs a compiled function's Python again, eagerly, and leaves no trace of having done so."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import tensorflow as tf

from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.trace.recorder import Recorder
from nnvet.analysis.trees import named_leaves
from nnvet.engine.capture import Outcome
from nnvet.engine.isolation import Isolation, Refused
from nnvet.engine.rerun import Rerun, must_end
from nnvet.model.events import Event
from nnvet.model.graph import Role
from nnvet.model.location import Site
from nnvet.source.arguments import bind
from nnvet.source.standins import call_from

MOST_OPS = 100_000  # run one at a time, more would hold the script up for minutes

_STRATEGIES = ("MirroredStrategy", "MultiWorkerMirroredStrategy", "TPUStrategy")
WRITES = re.compile(r"Assign\w*Variable|Resource(?!Gather)|Rng")
_HARMLESS = re.compile(
    r"ReadVariable|ResourceGather|Var|DestroyResource|DisableCopy|Assert|CheckNumerics|Random"
    r"|TruncatedNormal|Multinomial|Empty|LookupTable(Find|Size)|Cudnn|PyFunc"
)


@dataclass(eq=False)
class Invocation:
    """One call of a `tf.function`."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    site: Site
    step: int

    def __post_init__(self) -> None:
        self._python = _compat.python_of(self.function)

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", "a tf.function"))

    def rerun(self, recorder: Recorder, batch: bool = False) -> Any:
        """For the `play` of a `capture`. With `batch`, the arguments count as the step's batch."""
        python = self._python
        args, kwargs = tf.nest.map_structure(_as_traced, (self._as_declared(), self.kwargs))
        for name, value in named_leaves(bind(python, args, kwargs), recorder.value_of).items():
            if value.role is Role.INPUT:
                value.site, value.name = self.site, name
                value.role = Role.BATCH if batch and value.shape else value.role
        with Isolation(leave_tensors) as isolation:
            for name in _STRATEGIES:  # replicas run on threads where no op is seen or undone
                strategy = getattr(tf.distribute, name)
                isolation.effects.refuse(strategy, "run", "it runs under a distribution strategy")
            isolation.protect(python, args, kwargs)
            return call_from(self.site, python, *args, **kwargs)

    def _as_declared(self) -> tuple[Any, ...]:
        """An input signature turns lists and numbers into tensors of its own dtypes."""
        specs = zip_longest(self.args, (self.function.input_signature or ())[: len(self.args)])
        return tuple(
            tf.convert_to_tensor(given, spec.dtype) if isinstance(spec, tf.TensorSpec) else given
            for given, spec in specs
        )


def leave_tensors(thing: Any, undo: ExitStack) -> object | None:
    """Only ops change these, and `_Guard` sees to ops."""
    kinds = (tf.Tensor, tf.Variable, tf.data.Dataset, tf.data.Iterator)
    return thing if issubclass(type(thing), kinds) else None


def _as_traced(argument: Any) -> Any:
    return tf.constant(argument) if isinstance(argument, np.ndarray | np.number) else argument


@contextmanager
def eagerly(recorder: Recorder, emit: Callable[[Event], None]) -> Iterator[None]:
    """Run functions eagerly, as parts of the step in progress. `emit` gets the events."""
    with ExitStack() as stack:
        stack.callback(setattr, recorder, "emit", recorder.emit)
        stack.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
        stack.enter_context(recorder.paused(False))
        tf.config.run_functions_eagerly(True)
        recorder.emit = emit
        yield


def capture(
    recorder: Recorder,
    emit: Callable[[Event], None],
    play: Callable[[], Any],
    check: Callable[[Outcome], None] = must_end,
    may_iterate: bool = False,
) -> Rerun:
    """Runs `play` as `eagerly` does, and then puts back the variables and the random streams.

    To go through a data set moves its shuffling on for good, and so needs `may_iterate`.
    """
    return Rerun(play, partial(_isolated, recorder, emit, may_iterate), check)


def has_effect(op_type: str) -> bool:
    return _compat.is_stateful(op_type) and not _HARMLESS.match(op_type)


def leave_out(op_type: str) -> None:
    """A print, a summary or a file can be done without. An op whose result is needed cannot."""
    if _compat.has_outputs(op_type):
        raise Refused(f"its op {op_type} cannot be undone")


@contextmanager
def _isolated(
    recorder: Recorder, emit: Callable[[Event], None], may_iterate: bool
) -> Iterator[None]:
    guard = _Guard(recorder, may_iterate)
    with ExitStack() as stack:
        stack.callback(guard.restore)
        stack.callback(setattr, recorder, "guard", recorder.guard)
        stack.enter_context(_compat.other_op_seeds())
        stack.enter_context(eagerly(recorder, emit))
        recorder.guard = guard.execute
        yield


class _Guard:
    """Lets no op have an effect that cannot be undone."""

    def __init__(self, recorder: Recorder, may_iterate: bool) -> None:
        self._recorder = recorder
        self._may_iterate = may_iterate
        self._iterators: list[Any] = []  # made by the rerun; the script's own must not advance
        self._before: dict[int, tuple[Any, Any]] = {}
        self._count = 0

    def execute(
        self, run: Callable[[], Any], op_type: str, inputs: list[Any], attributes: Sequence[Any]
    ) -> Any:
        self._count += 1
        if self._count > MOST_OPS:
            raise Refused(f"it runs more than {MOST_OPS:,} ops")
        if not has_effect(op_type):
            return run()
        if WRITES.match(op_type):
            self._remember(inputs)
            return run()
        if self._may_iterate and op_type.startswith("AnonymousIterator"):
            self._iterators += tf.nest.flatten(made := run())
            return made
        if any(given is iterator for given in inputs for iterator in self._iterators):
            return run()
        leave_out(op_type)
        return None

    def _remember(self, inputs: list[Any]) -> None:
        values = self._recorder.values
        for known in map(values.known, inputs):
            variable = values.variable(known) if known else None
            if variable is not None and id(variable) not in self._before:
                with self._recorder.paused(), _compat.untaped():
                    self._before[id(variable)] = (variable, variable.read_value())

    def restore(self) -> None:
        with self._recorder.paused():
            for variable, before in self._before.values():
                variable.assign(before)
