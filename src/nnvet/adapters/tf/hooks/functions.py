"""Watches calls of `tf.function`s, which stay compiled.

What happens inside one is seen by running it again eagerly: after a crash, after a NaN, and
otherwise once, when the script is over and nothing of it can be disturbed.
"""

import math
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import tensorflow as tf

from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.hooks.tapes import Tapes
from nnvet.adapters.tf.replay.rewind import Rewind
from nnvet.adapters.tf.replay.step import Invocation, capture, eagerly
from nnvet.adapters.tf.sensors import guard
from nnvet.adapters.tf.sensors.writes import Writes
from nnvet.adapters.tf.trace.recorder import here
from nnvet.adapters.threads import BUILDS, TRAINS
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.non_finite import is_models
from nnvet.analysis.origin import is_bad
from nnvet.engine.capture import Outcome, UnfaithfulError, run
from nnvet.engine.rerun import may_raise
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.contents import Contents
from nnvet.model.events import Event, Measured, NonFinite
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.training_events import LayerRan
from nnvet.source.frames import error_chain

CHECK = "tf.function"
MOST_KEPT = 8  # calls kept for the end, and likewise recent calls and scores
MOST_SCORED_ELEMENTS = 8_000_000  # behind one score that is kept

flatten = tf.nest.flatten


class Functions:
    def __init__(self, tapes: Tapes, writes: Writes) -> None:
        self._writes = writes
        self._has_traced_training = False  # a layer in training mode, in the call in progress
        self._tapes = tapes
        self._guard = tapes.guard
        self._recorder = tapes.recorder
        self._record = tapes.recorder.record
        self._rewind = Rewind(tapes)
        self._trainers: weakref.WeakSet[Any] = weakref.WeakSet()  # those that take gradients
        self._firsts: dict[object, Invocation] = {}  # of those that train or give a score
        self._recent: deque[tuple[Invocation, list[Value | None]]] = deque(maxlen=MOST_KEPT)
        self._unexplained: set[Site] = set()  # evaluations with a bad loss
        self._failure: tuple[int, Invocation] | None = None
        self._scores: dict[Site, tuple[Measured, dict[Value, Contents | None]]] = {}
        tapes.guard.look_inside = self.look_inside
        self._record.listen(Measured, self._keep_score)
        self._record.listen(LayerRan, self._note_mode)

    def install(self, patches: Patches) -> None:
        make = self._recorder.hooks.around(CHECK, self._call, tf.executing_eagerly)
        patches.wrap(_compat.Function, "__call__", make)

    def _call(self, proceed: Proceed, function: Any, /, *args: Any, **kwargs: Any) -> None:
        recorder, trains = self._recorder, function in self._trainers
        if not (recorder.threads.claims(TRAINS if trains else BUILDS) and recorder.is_on):
            return
        if tf.config.functions_run_eagerly():
            return
        if self._record.step == self._record.options.armed_step:
            # This is `--rerun`'s own process, whose results are of no use to anyone.
            with eagerly(recorder, lambda event: self._record.emit(event)):
                proceed(function, *args, **kwargs)
            return
        invocation = Invocation(function, args, kwargs, here(), self._record.step)
        outer, self._has_traced_training = recorder.guard, False
        is_saved = trains and self._rewind.has_saved_for(function)
        recorder.guard = None if is_saved else self._saver(function)
        try:
            with recorder.paused(trains):
                result = proceed(function, *args, **kwargs)
        except Exception as error:
            self._failure = (id(error), invocation)
            raise
        finally:
            recorder.guard = outer
        with recorder.paused():
            self._returned(invocation, result)

    def _saver(self, function: Any) -> _compat.OpHook:
        """A first call makes its variables as it is traced, so they are saved just after that."""
        traced_before = self._tapes.compiled_gradients

        def save(run: Callable[[], Any], op_type: str, inputs: list[Any], _: Sequence[Any]) -> Any:
            if _compat.is_function_call(op_type):
                if self._tapes.compiled_gradients > traced_before:
                    self._trainers.add(function)
                wanted = function in self._trainers and not self._guard.has_reported
                if wanted and not self._rewind.has_saved_for(function):
                    with self._recorder.paused():
                        self._rewind.save(inputs)
            return run()

        return save

    def _returned(self, invocation: Invocation, result: Any) -> None:
        trains = invocation.function in self._trainers
        is_optional = type(result) is not dict and isinstance(result, tf.experimental.Optional)
        if is_optional and result.has_value():
            result = result.get_value()  # from Keras, with several steps in one call
        is_named = isinstance(result, dict | Mapping) and _is_score(result.get("loss"))
        score = result["loss"] if is_named else next(filter(_is_score, flatten(result)), None)
        # A test step may leave its scores in metrics, and return nothing.
        if (trains or score is not None or self._has_traced_training) and len(
            self._firsts
        ) < MOST_KEPT:
            self._firsts.setdefault((invocation.site, trains), invocation)
        if not trains:
            outputs = map(self._recorder.values.known, flatten(result))
            self._recent.append((invocation, list(outputs)))
            if is_named and not self._guard.has_reported and not math.isfinite(result["loss"]):
                self._explain_evaluation(invocation, result["loss"])
            return
        number = None if score is None else float(_compat.elements_of(score))
        if not self._guard.has_reported:
            self._record.passed(guard.CHECK, guard.WATCHED)
            self._rewind.add(invocation)
            if number is not None and not math.isfinite(number):
                loss = self._recorder.value_of(score) if is_named else None
                self._rewind.close(loss, replay=True)
            elif self._rewind.is_full:
                self._rewind.close()
        self._tapes.end_step(invocation.site, number)

    def _note_mode(self, event: LayerRan) -> None:
        self._has_traced_training |= event.training

    def _keep_score(self, event: Measured) -> None:
        """An eager evaluation can be judged only once the compiled training has been seen."""
        if event.training or self._recorder.is_rerunning:
            return
        if self._trainers and len(self._scores) < MOST_KEPT and is_models(event.value):
            numbers = {value: value.contents for value in ancestors(event.value)}
            if sum(math.prod(value.shape) for value in numbers) <= MOST_SCORED_ELEMENTS:
                self._scores[event.value.site] = (event, numbers)

    def _explain_evaluation(self, invocation: Invocation, loss: Any) -> None:
        """Keras returns a running mean, so the bad score is the first inside the call."""
        self._rewind.close()
        if self._guard.has_reported or invocation.site in self._unexplained:
            return
        self._unexplained.add(invocation.site)
        scores: list[Event] = []
        try:
            self._rerun(invocation, scores.append)
        except UnfaithfulError as refusal:
            if value := self._recorder.value_of(loss):
                self._guard.report(value, "forward", invocation.site, str(refusal))
            return
        values = (event.value for event in scores if isinstance(event, Measured))
        if bad := next((one for one in values if is_bad(one) and is_models(one)), None):
            self._guard.report(bad, "forward", invocation.site)

    def look_inside(self, *values: Value) -> None:
        """Put the ops of recent compiled calls into the lineage of `values`."""
        if self._recorder.is_rerunning:
            return
        behind = set(ancestors(*values))
        for invocation, outputs in self._recent:
            if behind.isdisjoint(outputs):
                continue
            with suppress(UnfaithfulError):
                run(capture(self._recorder, _ignore, partial(self._link, invocation, outputs)))
        self._recent.clear()

    def _link(self, invocation: Invocation, outputs: list[Value | None]) -> None:
        with tf.GradientTape():
            results = map(self._recorder.value_of, flatten(invocation.rerun(self._recorder)))
            for output, inner in zip(outputs, results, strict=True):
                if output and inner and inner is not output:
                    output.op = Op("clone", Kind.COPY, (inner,), invocation.site)
                    self._record.add(output.op).outputs = (output,)

    def _rerun(
        self, invocation: Invocation, emit: Callable[[Event], None], may_iterate: bool = False
    ) -> Outcome:
        play = partial(invocation.rerun, self._recorder, batch=True)
        return run(capture(self._recorder, emit, play, may_raise, may_iterate))

    def fail_again(self, error: BaseException) -> BaseException | None:
        """If `error` came from a compiled call: what that call raises when it is run eagerly."""
        if self._failure is None or self._failure[0] not in map(id, error_chain(error)):
            return None
        invocation = self._failure[1]
        with self._recorder.paused():
            self._recorder.values.fill_unset()
        try:
            return self._rerun(invocation, self._all_but_non_finite, may_iterate=True).raised
        except UnfaithfulError as refusal:
            self._record.not_checked(CHECK, f"{invocation.name} was not rerun: {refusal}")
        return None

    def finish(self, rehearse: bool) -> None:
        with self._recorder.paused():
            self._rewind.close()
            self._guard.settle()
        firsts, self._firsts = self._firsts, {}
        self._recent.clear()
        for invocation in firsts.values() if rehearse and not self._guard.has_reported else ():
            self._writes.rerun_step = invocation.step
            try:
                self._rerun(invocation, self._all_but_non_finite).completed()
                self._record.passed(CHECK, "each compiled step was also run once, eagerly")
            except Exception as error:
                detail = f"the ops inside {invocation.name} were not seen: {error}"
                self._record.not_checked(CHECK, detail.splitlines()[0])
            self._recorder.let_go()
        self._writes.rerun_step = None
        for event, numbers in list(self._scores.values()) if rehearse else ():
            for value, contents in numbers.items():
                value.contents = contents
            self._record.emit(event)
        self._scores.clear()

    def _all_but_non_finite(self, event: Event) -> None:
        """A NaN from an old batch and today's weights is not one that the script met."""
        if not isinstance(event, NonFinite):
            self._record.emit(event)


def _ignore(event: Event) -> None:
    return None


def _is_score(thing: Any) -> bool:
    is_scalar = isinstance(thing, _compat.EagerTensor) and not _compat.rank_of(thing)
    return is_scalar and thing.dtype.is_floating
