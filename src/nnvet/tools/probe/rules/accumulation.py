"""Micro-batches, against the one large batch that they stand for."""

import sys
from collections.abc import Iterator
from math import isclose
from typing import TYPE_CHECKING, Any

import numpy as np

from nnvet.adapters.batches import is_array
from nnvet.adapters.calls import ModelCall
from nnvet.analysis.trees import flatten, leaves
from nnvet.analysis.wording import counted
from nnvet.engine.capture import UnavailableError
from nnvet.hooks.imports import when_imported
from nnvet.model.accumulation import Accumulation as Update
from nnvet.model.events import Backward
from nnvet.model.figures import Table
from nnvet.model.findings import Finding, Severity
from nnvet.model.location import Span
from nnvet.source.frames import is_users_function, users_frames
from nnvet.tools.probe.base import Probe, Result, Watched
from nnvet.tools.probe.large_batch import first_update

if TYPE_CHECKING:
    from nnvet.adapters.torch.tools.accumulation import Meter

CODE = "accumulation"
# Less than this is what a short last batch, or a little padding, does to any script.
_UNEVEN, _ASKEW = 1.25, 0.05  # the ratio of the weights; the error of the gradient's direction
_MOST_CALLS = 17  # the usual groups, and the call after the update


class Accumulation(Probe):
    name = CODE

    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self._updates: list[Update] = []
        self._meter: Meter | None = None
        self._calls: list[ModelCall] = []
        self._held: dict[int, Any] = {}  # by id
        self._scaling: Span | None = None
        when_imported("torch", watched.calls.hooks.callback(CODE, self._attach))
        watched.record.listen(Backward, self._differentiated)

    def _attach(self) -> None:
        from nnvet.adapters.torch.tools.accumulation import Meter

        self._meter = Meter(self.watched.calls, self.watched.patches, self._updates.append)

    def _differentiated(self, event: Backward) -> None:
        """The last of the user's own lines that the loss went through."""
        op = event.loss.op
        while op and not op.site.direct and op.site.span == event.site.span and op.inputs:
            op = op.inputs[0].op
        self._scaling = self._scaling or (op.site.span if op else None)

    def heard(self, call: ModelCall) -> None:
        if call.sort == "model":
            if self._meter:
                self._meter.heard(call.function, call.weights)
            return
        # A library's own step accumulates in a way that the user cannot edit.
        is_scripts = call.training and is_users_function(call.function) and "jax" in sys.modules
        if is_scripts and len(self._calls) < _MOST_CALLS:
            self._calls.append(call)
            own = [[*frame.f_locals.values()] for frame in users_frames()]
            found = [*leaves(call.result, is_array).values(), *flatten(own, 200, 7)]
            self._held.update((id(one), one) for one in found if is_array(one))

    def conclude(self) -> Iterator[Result]:
        updates = [one for one in self._updates if len(one.micro_batches) > 1]
        steps = self.watched.record.known_steps()
        rate = steps[0].learning_rate if steps else None
        if not updates and (update := first_update(self._calls, self._held.values(), rate)):
            updates, self._scaling = [update], None
        if not updates:
            raise UnavailableError("no update was seen to sum the gradients of micro-batches")
        yield from self._clipped(updates) or self._scaled(updates) or self._uneven(updates)

    def _clipped(self, updates: list[Update]) -> list[Result]:
        clipped = [one for one in updates if one.clipped]
        if not clipped:
            return []
        message = "the gradient is clipped between micro-batches, so the earlier ones count less"
        proof = f"in {len(clipped)} of {counted(len(updates), 'update')}, a partial sum was shrunk"
        fix = "clip once, after the last backward pass and just before the update"
        return [Finding(CODE, Severity.WARNING, message, clipped[0].clipped, fix=fix, proof=proof)]

    def _scaled(self, updates: list[Update]) -> list[Result]:
        """Any other factor may be a weight that the script means to give its loss."""
        update = max(updates, key=lambda one: (len(one.micro_batches), not one.is_scale_free))
        count, total = len(update.micro_batches), update.total or 1
        is_undivided = isclose(total, count, rel_tol=0.02)
        if update.is_scale_free or not (is_undivided or isclose(total, 1 / count, rel_tol=0.02)):
            return []
        how = "is not divided" if is_undivided else "is divided twice"
        finding = Finding(
            CODE,
            Severity.WARNING,
            f"the loss {how} by the {count} micro-batches that make an update",
            self._scaling or update.span,
            fix=f"divide each micro-batch's loss by {count} once; a trainer may do so itself",
            proof=f"the update's gradient is {total:.3g} times that of one large batch",
        )
        return [finding]

    def _uneven(self, updates: list[Update]) -> list[Result]:
        uneven = [one for one in updates if _ratio(one) > _UNEVEN and _error(one) > _ASKEW]
        if 2 * len(uneven) < len(updates):
            count = counted(len(updates), "update")
            return [self.passed(f"in {count}, micro-batches count as in one large batch")]
        worst = max(uneven, key=_error)
        finding = Finding(
            CODE,
            Severity.WARNING,
            "micro-batches count alike though they hold different numbers of terms, so a term of "
            f"a small one counts up to {_ratio(worst):.2g} times as much as one of a large one",
            self._scaling or worst.span,
            fix="sum each micro-batch's terms, and divide by their number in the whole update",
            proof=f"the gradient is off by up to {_error(worst):.0%} from that of one large batch, "
            f"in {len(uneven)} of {counted(len(updates), 'update')}",
        )
        parts = worst.micro_batches
        shares = [one.weight / min(part.weight for part in parts) for one in parts]
        rows = [[str(number), f"{share:.3g}"] for number, share in enumerate(shares, 1)]
        return [finding, Table("One update", ["micro-batch", "weight of a term"], rows, shares)]


def _ratio(update: Update) -> float:
    weights = [part.weight for part in update.micro_batches]
    return max(weights) / min(weights) if min(weights) > 0 else 1


def _error(update: Update) -> float:
    """Between the directions of its gradient, and of the one in which all terms count alike."""
    used = np.sum([part.gradient for part in update.micro_batches], axis=0)
    right = np.sum([part.gradient / part.weight for part in update.micro_batches], axis=0)
    with np.errstate(all="ignore"):
        return float(np.linalg.norm(used / np.linalg.norm(used) - right / np.linalg.norm(right)))
