"""Fills in a crash: the op that refused, replayed in full if its lineage was not all traced."""

import math
from contextlib import suppress
from functools import partial
from itertools import islice

from torch import Tensor, nn

from nnvet.adapters.loading import load_op
from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.hooks.modules import FUSED
from nnvet.adapters.torch.replay.step import Replay
from nnvet.adapters.torch.trace.tracer import Failure, Tracer
from nnvet.analysis.lineage import ops_behind
from nnvet.engine.capture import Outcome, UnfaithfulError, run
from nnvet.model.events import Crash
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.source.frames import error_chain, frames_of_error, site_of_error, was_raised_on_purpose

# Between a test and its `raise`, a script may compute a little for the message.
MOST_OPS_AFTER_TEST = 20
MOST_LINES_AFTER_TEST = 5


class Crashes:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._replay: Replay | None = None

    def value_for(self, value: Value) -> Value:
        """The fully traced counterpart of `value`, where there is one."""
        return self._replay.value_for(value) if self._replay else value

    def explain(self, crash: Crash) -> None:
        failure = self._tracer.failure
        identities = {Failure.identity_of(error): error for error in error_chain(crash.error)}
        if failure is not None and failure.identity in identities:
            if failure.entry is not None and _is_partly_unseen(failure):
                error = identities[failure.identity]
                failure = self._seen_in_full(failure, error, crash) or failure
            crash.op, crash.call = failure.op, failure.call
        crash.op = crash.op or _refused_load(crash, self._tracer)
        if crash.op is None and was_raised_on_purpose(crash.error):
            crash.verdict = self._verdict(crash)

    def _seen_in_full(self, failure: Failure, error: BaseException, crash: Crash) -> Failure | None:
        """Replay the calls that led to `error`; None unless they fail in the same words.

        The compiler has words of its own, so the replay's error then takes the place of `error`.
        """
        entry, replay = failure.entry, Replay(self._tracer, self._tracer.tape)
        assert entry is not None

        def fails_alike(outcome: Outcome) -> None:
            again = outcome.raised
            # `DataParallel` raises a replica's error again, with its traceback in the message.
            is_alike = type(again) is type(error) and str(error).rstrip().endswith(
                str(again).rstrip()
            )
            if again and _compat.is_compilers(error):
                inner = site_of_error(again)
                crash.error = again
                crash.site = Site((*inner.frames, *entry.site.frames), inner.direct)
            elif not (is_alike or (again and _left_fused_layer(error))):
                raise UnfaithfulError("the failing call did not fail alike when rerun")

        self._tracer.failure = None  # the replay's error will be chained to this one
        try:
            run(replay.capture(partial(replay.run_through, entry), fails_alike))
        except UnfaithfulError as unfaithful:
            self._tracer.record.not_checked("replay", str(unfaithful))
            return None
        self._replay = replay
        return self._tracer.failure

    def _verdict(self, crash: Crash) -> Value | None:
        if self._replay is not None:
            return _last_test(self._replay.recorder.record, crash)
        verdict = _last_test(self._tracer.record, crash)
        if verdict is not None and verdict.contents is None:
            replay = Replay(self._tracer, self._tracer.tape)
            with suppress(UnfaithfulError):
                run(replay.capture(partial(replay.run_up_to, [verdict])))
            return replay.value_for(verdict)
        return verdict


def _refused_load(crash: Crash, tracer: Tracer) -> Op | None:
    """As an op, which no mode sees: on the first weight that does not fit, and the saved tensor."""
    frame = next(iter(frames_of_error(crash.error)), None)
    if frame is None or frame.f_code.co_qualname != "Module.load_state_dict":
        return None
    model: nn.Module = frame.f_locals["self"]
    tracer.components.describe(model)
    for name, weight in (*model.named_parameters(), *model.named_buffers()):
        saved = frame.f_locals["state_dict"].get(name)
        if isinstance(saved, Tensor) and saved.shape != weight.shape:
            return load_op(crash, tracer.values.of(weight), saved)
    return None


def _left_fused_layer(error: BaseException) -> bool:
    """A replay takes such a layer's slow path, which refuses the same input in other words."""
    owner = next((frame.f_locals.get("self") for frame in frames_of_error(error)), None)
    return isinstance(owner, FUSED) and not owner.training


def _is_partly_unseen(failure: Failure) -> bool:
    op = failure.op
    return op is None or any(earlier.kind is Kind.OPAQUE for earlier in ops_behind(*op.inputs))


def _last_test(record: Record, crash: Crash) -> Value | None:
    """The truth value that was made just before the raising line, or within it."""
    latest = islice(reversed(record.recent_ops or record.lasting_ops), MOST_OPS_AFTER_TEST)
    made = (value for op in latest for value in op.outputs if value.dtype == "bool")
    truth = next((value for value in made if math.prod(value.shape) == 1), None)
    tested, raised = truth.site.span if truth else None, crash.site.span
    if tested is None or raised is None or tested.file != raised.file:
        return None
    return truth if 0 <= raised.line - tested.line <= MOST_LINES_AFTER_TEST else None
