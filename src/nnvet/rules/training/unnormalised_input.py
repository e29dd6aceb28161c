"""Data goes into the first layer in large raw units."""

from dataclasses import dataclass

from nnvet.analysis.training.comparisons import Pass
from nnvet.analysis.training.modes import model_call
from nnvet.analysis.training.scales import first_layers, scale_of
from nnvet.model.events import Backward
from nnvet.model.findings import Finding, Severity
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.training.trainers import beyond_trainer

LARGE = 50.0  # the usual initialisations expect about 1


@dataclass
class _Memory:
    looked: bool = False


@on(Backward)
@beyond_trainer
def check(event: Backward, record: Record) -> Finding | None:
    memory = record.state(_Memory)
    if memory.looked:
        return None
    memory.looked = True
    walk = Pass(event.loss)
    for op, data in first_layers(walk):
        scale = scale_of(data)
        users = walk.users.get(op.outputs[0], ())
        if op.kind is Kind.OPAQUE or any(user.kind is Kind.NORM for user in users):
            continue
        if scale and scale.size >= LARGE:
            return Finding(
                "unnormalised-input",
                Severity.NOTE,
                f"the first layer gets inputs from {scale}, while its weights start out "
                "for inputs of about 1",
                (model_call(op) or op).site.span,
                op.site.span,
                "subtract the training data's mean, and divide by its standard deviation",
                evidence={"low": scale.low, "high": scale.high, "rms": scale.size},
            )
    return None
