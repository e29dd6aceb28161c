"""Finds the saved weight that a layer refused."""

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.trace.outline import Outline
from nnvet.adapters.loading import load_op
from nnvet.model.events import Crash
from nnvet.model.graph import Op, Role, Value


def refused_load(crash: Crash, outline: Outline) -> Op | None:
    if (refusal := _compat.refused_weight(crash.error)) is None:
        return None
    layer, variable, saved = refusal
    owner = outline.note_of(layer).component
    owner.path = layer.name
    weight = Value(tuple(variable.shape), variable.dtype, site=owner.built, role=Role.PARAMETER)
    weight.name, weight.owner = variable.name, owner
    return load_op(crash, weight, saved)
