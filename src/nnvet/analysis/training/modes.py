"""Ops that behave one way in training and another in evaluation, and the models that ran them."""

import ast

from nnvet.analysis.lineage import enclosing_calls
from nnvet.model.graph import Call, Op
from nnvet.model.kinds import Kind
from nnvet.source.text import node_at


def is_training(op: Op) -> bool:
    """Whether `op` dropped units, or normalised by its batch in place of its running averages."""
    if op.kind in (Kind.DROPOUT, Kind.RECURRENT) and op.args.get("rate"):
        is_single = op.args.get("layers") == 1  # a recurrent layer drops only between layers
        return not is_single and bool(op.args.get("training", op.args.get("train")))
    if op.name == "attention":
        return bool(op.args.get("dropout_p"))
    has_averages = op.name == "batch_norm" and op.args.get("running_mean") is not None
    return has_averages and bool(op.args.get("training"))


def effect_of(op: Op) -> str:
    return "batch normalisation" if op.kind is Kind.NORM else "dropout"


def model_call(op: Op) -> Call | None:
    """The outermost call around `op`."""
    return next(reversed(list(enclosing_calls(op.call))), None)


def model_calls(ops: list[Op]) -> list[Call]:
    return list(filter(None, dict.fromkeys(map(model_call, ops))))


def ignores_mode(op: Op) -> bool:
    """Whether `op` is in training only because nothing can tell it otherwise."""
    if op.call is None:
        return False
    if op.call.training:
        return op.call.parent is not None and not op.call.component.path  # not a registered part
    if op.name == "attention":
        return op.site.direct
    node = node_at(op.site.span) if op.site.direct and op.site.span else None
    if op.kind is not Kind.DROPOUT or not isinstance(node, ast.Call):
        return False
    return len(node.args) < 3 and all(word.arg in ("p", "inplace") for word in node.keywords)
