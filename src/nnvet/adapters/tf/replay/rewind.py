"""Finds the op behind a NaN in a compiled training step, by going back and running it eagerly."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from nnvet.adapters.snapshots import save_snapshot
from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.hooks.tapes import Tapes
from nnvet.adapters.tf.replay.step import Invocation, capture
from nnvet.adapters.tf.trace.norms import is_finite, norms_of
from nnvet.adapters.tf.trace.values import elements
from nnvet.analysis.origin import is_bad
from nnvet.engine.capture import Outcome, UnfaithfulError, run
from nnvet.model.events import Event, NonFinite
from nnvet.model.graph import Value

# The variables are saved once for a run of steps, whose arguments are kept.
MOST_STEPS = 64
MOST_ARGUMENT_ELEMENTS = 16_000_000
MOST_SAVED_ELEMENTS = 250_000_000


class _Found(BaseException):
    """Carries a NonFinite out of the step, before its update."""


class Rewind:
    def __init__(self, tapes: Tapes) -> None:
        self._guard = tapes.guard
        self._recorder = tapes.recorder
        self._saved: dict[Value, tuple[Any, Any]] = {}  # each variable, with what it held
        self._steps: list[Invocation] = []
        self._elements = 0
        # The run before is let go step by step, so that new batches reuse its memory.
        self._spent: list[Invocation] = []

    def has_saved_for(self, function: Any) -> bool:
        return any(step.function is function for step in self._steps)

    def save(self, handles: Sequence[Any]) -> None:
        values = self._recorder.values
        known = [value for value in map(values.known, handles) if isinstance(value, Value)]
        fits = sum(math.prod(value.shape) for value in known) <= MOST_SAVED_ELEMENTS
        for value in known:
            if value not in self._saved and (variable := values.variable(value)) is not None:
                self._saved[value] = (variable, variable.read_value() if fits else None)

    def add(self, step: Invocation) -> None:
        self._steps.append(step)
        del self._spent[-1:]
        for argument in tf.nest.flatten((step.args, step.kwargs)):
            if isinstance(argument, _compat.EagerTensor):
                self._elements += _compat.count_of(argument)

    @property
    def is_full(self) -> bool:
        return len(self._steps) >= MOST_STEPS or self._elements > MOST_ARGUMENT_ELEMENTS

    def close(self, bad_loss: Value | None = None, replay: bool = False) -> None:
        """End this run of steps, and explain it if it spoilt the loss or a weight."""
        try:
            spoilt = bad_loss or self._spoilt_weight()
            why_not = self._replay() if spoilt or replay else ""
            if spoilt and why_not:
                site = self._steps[-1].site
                self._guard.report(spoilt, "forward" if bad_loss else "optimizer", site, why_not)
        finally:
            self._spent = self._steps if self.is_full else []
            self._saved, self._steps, self._elements = {}, [], 0

    def _spoilt_weight(self) -> Value | None:
        weights = [pair for pair in self._saved.values() if pair[0].trainable]
        norms = norms_of([variable.value() for variable, _ in weights])
        for (variable, before), norm in zip(weights, norms, strict=True):
            if not is_finite(norm) and (before is None or is_finite(norms_of([before])[0])):
                value = self._recorder.value_of(variable)
                if value and is_bad(value):
                    return value
        return None

    def _replay(self) -> str:
        """Report the first non-finite value, or say why none was found."""
        if any(before is None for _, before in self._saved.values()):
            return "the variables are too large to keep a copy of"
        try:
            run(capture(self._recorder, _stop_at_non_finite, self._play, self._check))
        except UnfaithfulError as unfaithful:
            return str(unfaithful)
        return ""

    def _play(self) -> bool:
        """Whether a non-finite value was met."""
        record, now = self._recorder.record, self._recorder.record.step
        try:
            for variable, before in self._saved.values():
                variable.assign(before)
            for step in self._steps:
                self._recorder.let_go()
                record.step, weights = step.step, self._weights()
                step.rerun(self._recorder, batch=True)
                self._guard.settle()
        except _Found as found:
            self._report(found.args[0], weights)
            return True
        finally:
            record.step = now
        return False

    def _check(self, outcome: Outcome) -> None:
        if outcome.raised:
            name = self._steps[-1].name
            raise UnfaithfulError(f"{name} could not be run eagerly: {outcome.raised}")
        if not outcome.result:
            raise UnfaithfulError(
                "the losses and gradients were finite when the steps were run again"
            )

    def _weights(self) -> dict[str, Any]:
        with self._recorder.paused():
            return {
                f"weights/{place}/{value.full_name}": variable.read_value()
                for place, (value, (variable, _)) in enumerate(self._saved.items())
                if variable.trainable
            }

    def _report(self, event: NonFinite, weights: dict[str, Any]) -> None:
        record = self._recorder.record
        if event.step > 0:
            with self._recorder.paused(), record.shield("snapshot"):
                batch = {f"batch/{name}": value.array for name, value in event.batch.items()}
                arrays = {name: elements(weight) for name, weight in weights.items()} | batch
                save_snapshot(event, {k: one for k, one in arrays.items() if one is not None})
        record.emit(event)


def _stop_at_non_finite(event: Event) -> None:
    if isinstance(event, NonFinite):
        raise _Found(event)
