"""The state of the watch on PyTorch: how closely it listens, and whether it does just now.

`level` says how closely, and only the tracer sets it. Within a level, `mute` suspends recording
for a moment, and `borrowed` lends the tracer to a replay.
"""

import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.overrides import TorchFunctionMode

from nnvet.adapters.threads import NOTHING, TRAINS, Threads
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.components import Components
from nnvet.adapters.torch.trace.contents import Copier
from nnvet.adapters.torch.trace.devices import has_stopped, is_capturing
from nnvet.adapters.torch.trace.fast_path import DeferredCall, FastPath
from nnvet.adapters.torch.trace.pacing import (
    DETAIL,
    FAST,
    MODELS,
    OFF,
    OUTLINE,
    Budget,
    Level,
    Novelty,
)
from nnvet.adapters.torch.trace.recorder import Recorder
from nnvet.adapters.torch.trace.sensor import Sensors
from nnvet.adapters.torch.trace.shards import Gathering
from nnvet.adapters.torch.trace.tape import MOST_CALLS, Entry, Tape
from nnvet.adapters.torch.trace.values import Values
from nnvet.hooks.around import Gate, Hooks
from nnvet.hooks.patches import Function, Patches
from nnvet.model.graph import Call, Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.source.frames import current_site, error_chain, is_users, site_of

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


class _Stack(threading.local):
    """Each thread has a stack of modes of its own."""

    has_mode = False
    exit: "_Exit | None" = None


class _Exit:
    """Takes the mode off as its thread ends. PyTorch would free it later, without the GIL."""

    def __init__(self, mode: TorchFunctionMode) -> None:
        self._mode, self._thread = weakref.ref(mode), threading.get_ident()

    def __del__(self) -> None:
        if (mode := self._mode()) is not None and self._thread == threading.get_ident():
            _compat.pop_mode(mode)


class Tracer:
    def __init__(self, record: Record) -> None:
        self.record = record
        record.is_scripts = lambda error: self.values.has_device and has_stopped(error)
        self.values = Values()
        self.components = Components(self.values)
        self.recorder = Recorder(record, self.values, self.components)
        self.patches = Patches()
        self.hooks = Hooks(record, self._recover)
        self.threads = Threads.of(record)
        self.threads.after_passing.append(self._recover)
        self.sensors = Sensors(record)
        self.novelty = Novelty()
        self.budget = Budget()
        self.tape = Tape()
        self.fast_path = FastPath()
        self.failure: Failure | None = None
        self.level = OUTLINE
        self.muted = False  # no op or module call is recorded for the moment
        self.depth = 0  # of traced module calls
        self.segment = 0  # counts segments
        # In a replay: the frame at which sites end, and the site that they go on with.
        self.splice: tuple[FrameType, Site] | None = None
        self.skimming: Site | None = None  # where the step that `skim` is running was called
        self.mode: Any = None  # until `start`
        self._stack = _Stack()
        self._hears_ops = False  # whether the mode belongs on the stack, unless muted
        self._is_leaving = False  # whether `leave_at_next_line` has been tried at this level
        self.hears_collectives = False
        self.begin_segment(detailed=True)
        self.gathering = Gathering(self)

    @property
    def detailed(self) -> bool:
        return self.level is DETAIL

    @property
    def is_fast(self) -> bool:
        return self.level is FAST

    @property
    def over_budget(self) -> bool:
        return self.level is MODELS

    @property
    def is_off(self) -> bool:
        return self.level is OFF

    def _set_level(self, level: Level) -> None:
        self.level, self._is_leaving = level, False
        is_skimming = level is FAST and self.skimming is not None
        self._hears_ops = not (level is OFF or level is MODELS or is_skimming or self.mode is None)
        if level is not DETAIL:
            self.recorder.copier = None

    def site(self, frame: FrameType | None) -> Site:
        if self.splice is None:
            return site_of(frame)
        floor, outer = self.splice
        inner = site_of(frame, floor)
        return Site(inner.frames + outer.frames, inner.direct if inner.frames else False)

    def link(self, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Record as one op what made `outputs` out of the function mode's hearing."""
        was_muted, self.muted, site = self.muted, True, self.site(sys._getframe(1))
        try:
            values = tuple(self.values.of(tensor, site) for tensor in inputs)
            self.recorder.keep_contents(values, inputs)
            op = Op(name, Kind.OTHER, values, site, call=self.recorder.record.call)
            self.recorder.complete(op, outputs)
        finally:
            self.muted = was_muted

    def refused(
        self, error: Exception, op: Op, tensors: Sequence[Tensor], entry: Entry | None
    ) -> None:
        """`op` raised. An index out of range can be told only from the elements."""
        self.failed(error, op, entry)
        with self.record.shield(TRACING):  # a replay calls this too, and needs its own error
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

    def pay(self, ops: int, work: float) -> None:
        """So many ops were traced, while the script did so much work."""
        if self.splice is None and not self.budget.pay(ops, work):
            is_tracing = self.level is OUTLINE or self.level is DETAIL
            if is_tracing and not self._must_see_all():
                self._set_level(MODELS)

    def set_budget(self, budget: Budget) -> None:
        self.budget = budget
        if self.level is MODELS:
            self._set_level(OUTLINE)

    def _must_see_all(self) -> bool:
        return self.record.options.trace_everything or self.armed or self.splice is not None

    @property
    def armed(self) -> bool:
        """Whether this is the step that a rerun has come back for."""
        return self.record.step == self.record.options.armed_step

    def begin_segment(self, detailed: bool, same_weights: bool = False) -> None:
        """A segment is a forward and backward pass, or one turn of a loop without gradients.

        With `same_weights`, the segment that ends can still be replayed until the next one does.
        """
        self.segment += 1
        if self.level is FAST:
            if not detailed:
                self.fast_path.end_pass(same_weights)
                return
            self.catch_up()
        if self.level is OFF:
            return
        if not same_weights:
            self.fast_path.latest.clear()
        self.tape = Tape(self.tape if same_weights else None)
        may_trace = self.budget.allows_segment(is_tracing=self.level is not MODELS)
        self._set_level(OUTLINE if may_trace or self._must_see_all() else MODELS)
        if detailed or self.armed or self.record.options.trace_everything:
            self.show_detail()
        if not self.depth:
            self.record.age()

    def round_ended(self, is_plain: bool) -> None:
        """`is_plain`: whether the loop is of a kind whose steps can be fast."""
        level, options = self.level, self.record.options
        is_fast = self.fast_path.allows(self.record.step) and is_plain
        if level is FAST and is_fast:
            return
        is_close = options.trace_everything or options.armed_step is not None
        is_fast = is_fast and level is OUTLINE and not (is_close or self.depth)
        if is_fast or level is FAST:
            self._set_level(FAST if is_fast else OUTLINE)
        if level is FAST:
            self.catch_up()
        self.sensors.pause(is_fast)

    def catch_up(self) -> None:
        """Write out the calls that were only noted. Fast steps stop for a while."""
        if self.level is FAST:
            self._set_level(OUTLINE)
            self.fast_path.interrupt()
        spent, notes = self.fast_path.take_notes()
        if spent:
            self._write_out(spent)
            self.tape = Tape()
        self._write_out(notes)

    def _write_out(self, notes: list[DeferredCall]) -> None:
        for note in notes:
            with self.record.shield(TRACING):
                self.quietly(note.known.write, note)

    def end_long_segment(self) -> None:
        """Bounds the tape where nothing else does, as in a long set-up."""
        if len(self.tape.entries) >= MOST_CALLS:
            self.begin_segment(detailed=False, same_weights=True)

    def show_detail(self) -> None:
        """Trace inside modules, and keep elements, for the rest of this segment."""
        self.catch_up()
        if self.level is not DETAIL and self.level is not OFF:
            self.budget.advance()
            self._set_level(DETAIL)
            self.recorder.copier = exact_copier() if self.armed else _light_copier(self.segment)

    def extend_budget(self) -> None:
        """Something new is going on: trace its first ops even if the budget is spent."""
        if self.level is MODELS:
            self.catch_up()
            self.budget.advance()
            self._set_level(OUTLINE)
            self.unmute(self.muted)

    def switch_off(self) -> None:
        self.mute()
        self._set_level(OFF)

    def switch_on(self) -> None:
        """In a forked process that turns out to be the script's. It stays muted."""
        self._set_level(OUTLINE)
        self.catch_up()
        self.begin_segment(detailed=True, same_weights=True)

    def stands_by(self) -> bool:
        """Whether a device graph is being captured, which any work of nnvet's would spoil."""
        if not is_capturing():
            return False
        self.values.has_device = True
        self.record.not_checked("device-graphs", "what runs in a captured graph is not seen")
        return True

    def mute(self) -> bool:
        """Stop recording, so that nnvet can work or PyTorch can hurry. Give `unmute` the result."""
        was_muted, stack = self.muted, self._stack
        # As `leave_thread`, written out since it runs four times in every step.
        if stack.has_mode and _compat.mode_count():
            if (top := _compat.pop_top_mode()) is self.mode:
                stack.has_mode = False
            else:
                _compat.push_mode(top)
        self.muted = True
        return was_muted

    def unmute(self, was_muted: bool = False) -> None:
        self.muted = was_muted
        if was_muted or not self._hears_ops or (stack := self._stack).has_mode:
            return
        if not (_compat.mode_count() and _compat.under_foreign_mode()):
            _compat.push_mode(self.mode)
            stack.has_mode = True

    def _recover(self) -> None:
        """Listen as between hooks: after one has failed, or on the next thread to be watched."""
        if self.splice is None and self.threads.holder is self.threads.local.seat:
            self.depth = 0
            self._prepare_thread()
            self.unmute()

    def _prepare_thread(self) -> None:
        is_main = threading.get_ident() == threading.main_thread().ident
        if self._stack.exit is None and self.mode is not None and not is_main:
            self._stack.exit = _Exit(self.mode)

    def _enter_thread(self, *arguments: Any) -> None:
        """A thread that starts before there is a model may train one, so its ops are heard."""
        if not (self.threads.has_model or self._stack.has_mode or self.level is OFF):
            self._prepare_thread()
            _compat.push_mode(self.mode)
            self._stack.has_mode = True

    def leave_thread(self) -> None:
        """Take the mode off a thread that is not watched."""
        if self._stack.has_mode and _compat.pop_mode(self.mode):
            self._stack.has_mode = False

    def leave_at_next_line(self, frame: FrameType | None) -> None:
        """Take the mode off, from within its own call: PyTorch puts it back as that call ends.

        A loop that calls no module would otherwise pay for the mode at every op, for good.
        """
        if self._is_leaving or sys.gettrace() is not None:  # a debugger's, or coverage's
            return
        self._is_leaving = True
        while frame is not None and not is_users(frame.f_code.co_filename):
            frame = frame.f_back

        def ignore(*event: object) -> None:
            return None

        def leave(frame: FrameType, *event: object) -> None:
            frame.f_trace = None
            if sys.gettrace() is ignore:
                sys.settrace(None)
            if self.level is MODELS:
                self.leave_thread()

        if frame is not None:
            frame.f_trace = self.hooks.callback(TRACING, leave)
            sys.settrace(ignore)

    @contextmanager
    def borrowed(self, recorder: Recorder) -> Iterator[None]:
        """Trace for a replay, into `recorder`. Starts muted."""
        self.threads.take()
        was_muted, stack = self.mute(), self._stack
        saved, level = (self.recorder, self.depth, stack.has_mode), self.level
        # Within `__torch_function__` the mode is off the stack, though it counts as pushed.
        self.recorder, self.depth, stack.has_mode = recorder, 0, False
        if level is not OFF:
            self._set_level(DETAIL)
        try:
            yield
        finally:
            self.splice = None
            self.recorder, self.depth, stack.has_mode = saved
            self._set_level(level)
            self.unmute(was_muted)

    def hook(
        self,
        owner: Any,
        name: str,
        around: Function,
        doing: int = NOTHING,
        when: Function | None = None,
        noted: Function | None = None,
    ) -> None:
        """Hook `owner.name` on the watched thread. To call it is a sign of `doing` that."""
        check = getattr(getattr(around, "__self__", None), "name", TRACING)
        with self.record.shield(check):
            original = getattr(owner, name)
            self.patches.wrap(owner, name, lambda one: self.hooked(one, around, doing, when, noted))
            _compat.script_as(getattr(owner, name), original)

    def hooked(
        self,
        original: Function,
        around: Function,
        doing: int = NOTHING,
        when: Function | None = None,
        noted: Function | None = None,
    ) -> Function:
        check = getattr(getattr(around, "__self__", None), "name", TRACING)
        when = when or self.gate(doing)
        wrapper = self.hooks.around(check, around, when, noted)(original)
        self.hide_from_dynamo(wrapper, when)
        return wrapper

    def gate(self, doing: int = NOTHING) -> Gate:
        threads, local, values = self.threads, self.threads.local, self.values

        def is_watched() -> bool:
            if is_dynamo_compiling() or self.level is OFF or _compat.dynamo_callback():
                return False
            if values.has_device and self.stands_by():
                return False
            if threads.holder is (seat := local.seat):
                return seat.rank >= doing or threads.claims(doing)
            # Autograd's own threads run the inner passes of a checkpoint.
            return not (doing == TRAINS and _compat.in_backward()) and threads.claims(doing)

        return is_watched

    def hide_from_dynamo(self, *functions: Function) -> None:
        with self.record.shield("torch.compile"):
            for function in functions:
                _compat.hide_from_dynamo(function)

    def quietly(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Run `function`, whose ops are of no interest. It serves as a hook too."""
        was_muted = self.mute()
        try:
            return function(*args, **kwargs)
        finally:
            self.unmute(was_muted)

    def aloud(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """The reverse, for a replay: hear the ops of `function`, and then be muted again."""
        self.unmute()
        try:
            return function(*args, **kwargs)
        finally:
            self.mute()

    def skim(self, step: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Run a library's step that computes only in modules. If it is fast, no op is heard."""
        if self.level is not FAST:
            return step(*args, **kwargs)
        outer, self.skimming = self.skimming, current_site()
        self._hears_ops = False
        self.leave_thread()
        try:
            return step(*args, **kwargs)
        finally:
            self.skimming = outer
            self._set_level(self.level)
            self.unmute(self.muted)

    def value_of(self, thing: object) -> Value | None:
        if not isinstance(thing, Tensor):
            return None
        if not self.threads.claims():
            return Values().of(thing)
        self.catch_up()
        value: Value = self.quietly(self.values.of, thing)
        return value

    def start(self, mode: TorchFunctionMode) -> None:
        _live.add(self)
        with self.record.shield(TRACING):
            _compat.pop_mode(mode)  # fails here, and not later, if it cannot be taken off
            _compat.push_mode(mode)
            self.mode, self._stack.has_mode = mode, True
            self._set_level(self.level)
            self._prepare_thread()
            make = self.hooks.around(TRACING, self._enter_thread)
            self.patches.wrap(threading.Thread, "_set_native_id", make)  # a new thread's first act

    def stop(self) -> None:
        _live.discard(self)
        self.switch_off()
        self.patches.undo()


_live: weakref.WeakSet[Tracer] = weakref.WeakSet()


def live_tracers() -> list[Tracer]:
    return list(_live)


def _light_copier(segment: int) -> Copier:
    # The first segment holds the set-up, where whole data sets are made.
    if segment == 1:
        return Copier(1 << 16, 6 << 20, screens=True)
    return Copier(1 << 14, 2 << 20)


def exact_copier() -> Copier:
    return Copier(most_elements=1 << 22, budget=512 << 20, exact=True)
