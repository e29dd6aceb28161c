"""Tests eager losses and gradients for numbers that are not finite.

Only what does harm is reported: a loss that is trained on or read out, and a gradient that has
spoilt a weight. So gradients that the script mends, or that a loss scaler skips, stay quiet.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nnvet.adapters.tf.trace.norms import is_finite, norms_of
from nnvet.adapters.tf.trace.recorder import Recorder, here
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.non_finite import is_accident, is_from_gradient, is_harmful
from nnvet.analysis.origin import has_nan, is_bad, origin_of
from nnvet.model.contents import Contents
from nnvet.model.events import NonFinite, Phase
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.updates import Updates

CHECK = "non-finite"
WATCHED = "losses, gradients and weights were watched"
MOST_SEARCHES = 20  # for the origin of a result that then turns out to be harmless
MOST_WRITES = 5000  # in one step: more than the weights of any model that is updated by hand
_TRACING = ("tensorflow-ops", "tensorflow-gradients")
# A private name that has moved fails at every op, where another error costs one.
_MOVED = re.compile("AttributeError|ImportError|ModuleNotFoundError")


@dataclass
class _Unapplied:
    """Bad gradients, with the numbers that explain them."""

    event: NonFinite
    weights: list[Value]
    contents: dict[Value, Contents]


class Guard:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._record = recorder.record
        self._unapplied: _Unapplied | None = None
        self.has_reported = False  # all later non-finite values follow from the first
        self._searches = 0
        # Replaces the compiled calls behind some values by the ops inside them.
        self.look_inside: Callable[..., None] = lambda *values: None
        self._writes: list[Op] = []  # the script's own to its weights, since the latest gradients
        recorder.on_export = self._exported
        recorder.on_write = self._written
        self._record.listen(NonFinite, self._heard, first=True)

    def _heard(self, event: NonFinite) -> None:
        self.has_reported = True

    def differentiated(self, loss: Value, suspects: Mapping[Value, Any], site: Site) -> None:
        """`suspects` are the weights whose gradient has no finite norm, with that gradient."""
        if self.has_reported:
            return
        self._record.passed(CHECK, WATCHED)
        if is_bad(loss):
            self._blame_writes(max(self._record.step - 1, 0))
            if not self.has_reported:
                self.report(loss, "forward", site)
            return
        self._writes = []
        gradients = filter(None, map(self._recorder.value_of, suspects.values()))
        # A norm can overflow though every element is finite.
        if bad := next(filter(is_bad, gradients), None):
            event = self._event(bad, "backward", site)
            # A weight's elements are read on demand, and so must be before its update.
            kept = {v: v.contents for v in _around(bad) if v.contents and v.stats}
            self._unapplied = _Unapplied(event, list(suspects), kept)

    def _written(self, write: Op) -> None:
        """The script has added to a weight, subtracted from it, or set it."""
        if len(self._writes) < MOST_WRITES:
            self._writes.append(write)
            self._record.state(Updates).writes = self._writes

    def _blame_writes(self, step: int) -> None:
        """Report the first of the latest writes that put a NaN into a weight."""
        writes, self._writes = self._writes, []
        write = next((one for one in writes if any(map(has_nan, one.inputs[1:]))), None)
        if write is None or self._unapplied or self.has_reported:
            return
        weight, source = write.inputs
        # A weight's elements are read on demand. Those that it had where it is NaN now are lost.
        now = weight.contents
        if now and np.isnan(now.array).any():
            weight.contents = Contents(partial(np.nan_to_num, now.array))
        maker = origin_of(source).op
        if maker is None or (weight in maker.inputs and maker.name in ("add", "sub")):
            weight.contents = now  # it was NaN before
            return
        args = {"optimizer": "the script", "writes": [write]}
        update = Op("update", Kind.OTHER, (weight,), write.site, args=args)
        spoilt = Value(weight.shape, weight.dtype, op=update, contents=source.contents)
        self._recorder.emit(NonFinite(spoilt, "optimizer", write.site, step))

    def settle(self) -> None:
        """Report the latest bad gradients if they have been applied by now."""
        if self._recorder.is_rerunning:  # its numbers are let go before the next loss
            self._blame_writes(self._record.step)
        held = self._unapplied
        if held is None or self.has_reported:
            return
        with self._recorder.paused():
            variables = map(self._recorder.values.variable, held.weights)
            if all(map(is_finite, norms_of(list(variables)))):
                return
        self._unapplied = None
        for value, contents in held.contents.items():
            value.contents = contents
        self._recorder.emit(held.event)

    def _exported(self, value: Value, data: Any) -> None:
        if self.has_reported or self._recorder.is_rerunning or self._searches >= MOST_SEARCHES:
            return
        # Infinities in an array are as a rule a mask.
        if not np.isnan(data).any() if value.shape else math.isfinite(data):
            return
        self._searches += 1
        self.settle()
        self._blame_writes(max(self._record.step - 1, 0))
        self.look_inside(value)
        self._recorder.values.refresh(value, data)
        if self.has_reported:
            return
        if not value.shape and is_harmful(float(data), value):
            self.report(value, "forward", here())
        elif has_nan(value) and is_accident(value) and not is_from_gradient(value):
            event = self._event(value, "forward", here())
            event.subject = "a result"
            self._recorder.emit(event)

    def report(self, value: Value, phase: Phase, site: Site, unverified: str = "") -> None:
        self._recorder.emit(self._event(value, phase, site, unverified))

    def _event(self, value: Value, phase: Phase, site: Site, unverified: str = "") -> NonFinite:
        checks = filter(None, map(self._record.checks.get, _TRACING))
        if blind := next((check for check in checks if _MOVED.search(check.detail)), None):
            # With ops missing from the lineage, the first bad one in it need not be the origin.
            value, unverified = Value(value.shape, value.dtype), blind.detail
        self.look_inside(value)
        data = [one for one in ancestors(value) if one.role is Role.BATCH]
        batch = {one.name or f"input {place}": one for place, one in enumerate(data)}
        return NonFinite(value, phase, site, self._record.step, batch=batch, unverified=unverified)


def _around(gradient: Value) -> set[Value]:
    """All that led to `gradient`, and what the forward ops of its backward steps made."""
    behind = list(ancestors(gradient))
    forwards = (value.op.forward for value in behind if value.op and value.op.forward)
    return {*behind, *(output for op in forwards for output in op.outputs)}
