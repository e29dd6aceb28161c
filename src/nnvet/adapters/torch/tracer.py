"""The state of the watch on PyTorch: whether it listens, and how closely.

Ops outside modules are recorded and taped as long as the allowance lasts. Ops inside them are
recorded only in a `detailed` stretch; otherwise a module is one opaque op, which a replay can open.
"""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import get_ident
from types import FrameType
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.overrides import TorchFunctionMode

from nnvet.adapters.patches import Function, Patches
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.components import Components
from nnvet.adapters.torch.contents import Copier
from nnvet.adapters.torch.pacing import OPS_PER_CHECK, Allowance, Novelty
from nnvet.adapters.torch.recorder import Recorder
from nnvet.adapters.torch.routine import Routine
from nnvet.adapters.torch.sensor import Sensors
from nnvet.adapters.torch.tape import MOST_CALLS, Entry, Tape
from nnvet.adapters.torch.values import Values
from nnvet.model.graph import Call, Op, Role, Value
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.source.frames import current_site, error_chain, site_of

TRACING = "torch-tracing"


@dataclass(eq=False)
class Failure:
    """Where the latest exception was raised. Keeping the exception would keep its frames alive."""

    identity: tuple[int, type, tuple[int, ...]]
    op: Op | None = None
    call: Call | None = None
    entry: Entry | None = None  # the outermost call that it left

    @staticmethod
    def identity_of(error: BaseException) -> tuple[int, type, tuple[int, ...]]:
        return id(error), type(error), tuple(map(id, error.args))


class Tracer:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.values = Values()
        self.components = Components(self.values)
        self.recorder = Recorder(record, self.values, self.components)
        self.patches = Patches()
        self.sensors = Sensors(record)
        self.novelty = Novelty()
        self.allowance = Allowance()
        self.tape = Tape()
        self.routine = Routine(record, self.sensors, self.quietly)
        self.failure: Failure | None = None
        self.thread: int | None = get_ident()  # None while every hook is switched off
        self.muted = False  # no op or module call is recorded for the moment
        self.resting = False  # the allowance is spent
        self.depth = 0  # of traced module calls
        self.detailed = False
        self.stretch = 0  # counts stretches
        # In a replay: the frame at which sites end, and the site that they go on with.
        self.splice: tuple[FrameType, Site] | None = None
        self.skimming: Site | None = None  # where the step that `skim` is running was called
        self.mode = TorchFunctionMode()  # until `start`
        self._pushed = False
        self.begin_stretch(detailed=True)

    def site(self, frame: FrameType | None) -> Site:
        if self.splice is None:
            return site_of(frame)
        floor, outer = self.splice
        inner = site_of(frame, floor)
        return Site(inner.frames + outer.frames, inner.direct if inner.frames else False)

    def refused(
        self, error: Exception, op: Op, tensors: Sequence[Tensor], entry: Entry | None
    ) -> None:
        """`op` raised. An index out of range can be told only from the elements."""
        self.failed(error, op, entry)
        with self.record.shield(TRACING):
            for value, tensor in zip(op.inputs, tensors, strict=True):
                # After a failed kernel, a GPU answers nothing more.
                if value.contents is None and tensor.is_cpu and value.role is not Role.PARAMETER:
                    value.contents = Copier(1 << 16, 1 << 20).copy(tensor)

    def failed(self, error: Exception, op: Op | None, entry: Entry | None) -> None:
        """Note an exception on its way out. The innermost op and call are the first to tell."""
        # Keras raises a new error in place of the op's.
        identities = list(map(Failure.identity_of, error_chain(error)))
        if self.failure is None or self.failure.identity not in identities or op is not None:
            self.failure = Failure(identities[0], op, self.recorder.record.call)
        self.failure.identity = identities[0]
        self.failure.entry = entry or self.failure.entry

    def spend(self, ops: int) -> None:
        self.allowance.ops += ops
        if self.allowance.ops >= OPS_PER_CHECK and not self._must_see_all():
            self.resting = self.allowance.exhausted()

    def _must_see_all(self) -> bool:
        return self.record.options.trace_everything or self.armed or self.splice is not None

    @property
    def armed(self) -> bool:
        """Whether this is the step that a rerun has come back for."""
        return self.record.step == self.record.options.armed_step

    def begin_stretch(self, detailed: bool, same_weights: bool = False) -> None:
        """A stretch is a forward and backward pass, or one turn of a loop without gradients."""
        self.stretch += 1
        if self.routine.on:
            self.routine.forget()
            if not detailed:
                return
        self.tape = Tape(self.tape if same_weights else None)
        self.detailed, self.recorder.copier = False, None
        if self.resting:
            self.resting = not self._must_see_all() and self.allowance.exhausted()
        if self.armed or self.record.options.trace_everything or (detailed and not self.resting):
            self.show_detail()
        if not self.depth:
            self.record.age()

    def step_ended(self, is_plain: bool) -> None:
        options = self.record.options
        is_close = self.detailed or options.trace_everything or options.armed_step is not None
        self.routine.step_ended(is_plain and not (is_close or self.resting or self.depth))

    def end_long_stretch(self) -> None:
        """Bounds the tape where nothing else does, as in a long set-up."""
        if len(self.tape.entries) >= MOST_CALLS:
            self.begin_stretch(detailed=False, same_weights=True)

    def show_detail(self) -> None:
        """Trace inside modules, and keep elements, for the rest of this stretch."""
        self.routine.leave()
        if not self.detailed:
            self.wake()
            self.detailed = True
            self.recorder.copier = exact_copier() if self.armed else _light_copier(self.stretch)

    def wake(self) -> None:
        """Something new is going on: trace its first ops even if the allowance is spent."""
        if self.resting:
            self.resting = False
            self.allowance.advance()

    def mute(self) -> bool:
        """Stop recording, so that nnvet can work or PyTorch can hurry. Give `unmute` the result."""
        was_muted, self.muted = self.muted, True
        if self._pushed and _compat.pop_mode(self.mode):
            self._pushed = False
        return was_muted

    def unmute(self, was_muted: bool = False) -> None:
        self.muted = was_muted
        if was_muted or self._pushed or self.resting or self.thread is None:
            return
        if self.skimming and self.routine.on:
            return
        if not (_compat.mode_count() and _compat.under_foreign_mode()):
            _compat.push_mode(self.mode)
            self._pushed = True

    @contextmanager
    def borrowed(self, recorder: Recorder) -> Iterator[None]:
        """Trace for a replay, into `recorder`. Starts muted."""
        was_muted = self.mute()
        saved = (self.recorder, self.detailed, self.resting, self.depth, self._pushed)
        # Within `__torch_function__` the mode is off the stack, though it counts as pushed.
        self.recorder, self.detailed, self.resting, self.depth, self._pushed = (
            recorder, True, False, 0, False,
        )  # fmt: skip
        try:
            yield
        finally:
            self.splice = None
            self.recorder, self.detailed, self.resting, self.depth, self._pushed = saved
            self.unmute(was_muted)

    def hook(self, owner: Any, name: str, around: Function) -> None:
        """Have `around(original, *args, **kwargs)` stand in for `owner.name` on this thread."""
        self.patches.wrap(owner, name, lambda original: self.hooked(original, around))

    def hooked(self, original: Function, around: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or self.thread != get_ident() or _compat.dynamo_callback():
                return original(*args, **kwargs)
            return around(original, *args, **kwargs)

        _compat.hide_from_dynamo(wrapper)
        return wrapper

    def overlook(self, owner: Any, *names: str) -> None:
        """Run these methods with the mode off the stack, as `__torch_function__` would."""

        def make(original: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                if is_dynamo_compiling() or self.muted or _compat.dynamo_callback():
                    return original(*args, **kwargs)
                if not _compat.pop_mode(self.mode):
                    return original(*args, **kwargs)
                try:
                    return original(*args, **kwargs)
                finally:
                    _compat.push_mode(self.mode)

            _compat.hide_from_dynamo(wrapper)
            return wrapper

        for name in names:
            self.patches.wrap(owner, name, make)

    def quietly(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """An `around` for work whose ops are of no interest."""
        was_muted = self.mute()
        try:
            return original(*args, **kwargs)
        finally:
            self.unmute(was_muted)

    def unheard(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Run `function` with the mode off the stack, as PyTorch runs `__torch_function__`."""
        was_muted = self.mute()
        self.muted = was_muted
        try:
            return function(*args, **kwargs)
        finally:
            self.unmute(was_muted)

    def skim(self, step: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Run a library's step that computes only in modules. As routine, no op of it is heard."""
        if not self.routine.on:
            return step(*args, **kwargs)
        outer, self.skimming = self.skimming, current_site()
        try:
            return self.unheard(step, *args, **kwargs)
        finally:
            self.skimming = outer
            self.unmute(self.muted)

    def value_of(self, thing: object) -> Value | None:
        if not isinstance(thing, Tensor):
            return None
        self.routine.leave()
        value: Value = self.quietly(self.values.of, thing)
        return value

    def start(self, mode: TorchFunctionMode) -> None:
        _live.add(self)
        self.mode = mode
        _compat.push_mode(self.mode)
        self._pushed = True

    def stop(self) -> None:
        _live.discard(self)
        self.mute()
        self.thread = None
        self.patches.undo()


_live: weakref.WeakSet[Tracer] = weakref.WeakSet()


def live_tracers() -> list[Tracer]:
    return list(_live)


def _light_copier(stretch: int) -> Copier:
    # The first stretch holds the set-up, where whole data sets are made.
    if stretch == 1:
        return Copier(1 << 16, 6 << 20, screens=True)
    return Copier(1 << 14, 2 << 20)


def exact_copier() -> Copier:
    return Copier(most_elements=1 << 22, budget=512 << 20, exact=True)
