"""Where each weight's numbers came from, and which lines have trained, over the whole run."""

import math
from dataclasses import dataclass, field

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.training.stages import SETTLING_STEPS, has_sequel, may_branch
from nnvet.model.events import Backward
from nnvet.model.graph import Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.model.training_events import WeightsChanged
from nnvet.rules.registry import on

MOST_WRITTEN_OUT = 16  # a larger array is data, and no constant that was typed


@dataclass
class History:
    trained: set[Value] = field(default_factory=set)  # by an optimizer, or as a moving average
    updated: set[Value] = field(default_factory=set)  # by hand, or by Keras's optimizers
    loaded: set[Value] = field(default_factory=set)
    passes: set[Site] = field(default_factory=set)  # where losses were differentiated

    def may_change(self, *sites: Site) -> bool:
        """Whether the source leaves room for a later stage, in which these lines differ."""
        ran = {span for site in self.passes for span in site.spans}
        return has_sequel(ran, ran) or may_branch([*ran, *(s for one in sites for s in one.spans)])

    def is_given(self, weight: Value) -> bool:
        """Whether it was loaded, or began as a copy of another, as a target network's do."""
        earlier = list(ancestors(*_sources(weight)))
        is_copy = any(value.role is Role.PARAMETER for value in earlier)
        is_read_in = bool(earlier) and not any(map(_is_initial, earlier))
        return is_copy or is_read_in or weight in self.loaded

    def is_untouched(self, weight: Value) -> bool:
        """Whether it still has the numbers that it began with, which nobody would freeze."""
        return bool(_sources(weight)) and weight not in self.trained and not self.is_given(weight)


@dataclass(frozen=True)
class Score:
    """When a number was computed that has not been trained on."""

    step: int
    tracks_gradient: bool

    @classmethod
    def of(cls, value: Value, record: Record) -> "Score":
        return cls(record.step, value.tracks_gradient)

    def is_only_read(self, record: Record) -> bool:
        """Whether it is an evaluation for good, and no loss whose backward pass is yet to come."""
        if not self.tracks_gradient:
            return True
        is_old = record.step >= self.step + SETTLING_STEPS
        return is_old and not record.state(History).may_change()


@on(Backward)
def note_pass(event: Backward, record: Record) -> None:
    record.state(History).passes.add(event.site)


@on(WeightsChanged)
def note_care(event: WeightsChanged, record: Record) -> None:
    history = record.state(History)
    kinds = {"trained": history.trained, "updated": history.updated, "set": history.loaded}
    kinds[event.how].update(event.parameters)


def _is_initial(value: Value) -> bool:
    """Whether it was drawn, filled in, or written out in the source."""
    op = value.op
    if op and op.kind is Kind.IMPORT:
        return op.site.direct and math.prod(value.shape) <= MOST_WRITTEN_OUT
    return op is not None and op.kind in (Kind.CREATE, Kind.LIKE)


def _sources(weight: Value) -> tuple[Value, ...]:
    while weight.op and weight.op.name == "convert" and weight.op.inputs:
        weight = weight.op.inputs[0]
    return weight.op.inputs if weight.op and weight.op.kind is Kind.PARAMETER else ()
