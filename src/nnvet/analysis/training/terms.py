"""A loss as a sum of terms."""

from collections.abc import Iterator
from dataclasses import dataclass

from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind

_PASSING = (Kind.CAST, Kind.RESHAPE, Kind.STACK, Kind.CONCAT)
MOST_TERMS = 400  # a penalty summed over every weight makes hundreds


@dataclass(frozen=True)
class Term:
    part: Value | float
    sign: int  # with which it counts towards the loss
    join: Op | None = None  # the op that added it to others
    position: int = 0  # among the operands of `join`


def is_live(value: Value) -> bool:
    """Whether a gradient goes on from `value`. A new tensor may claim so, but is a dead end."""
    op = value.op
    return value.tracks_gradient and not (op and (op.kind is Kind.IMPORT or op.name == "detach"))


def terms_of(loss: Value) -> list[Term]:
    """`loss`, its parts, the parts of those that have a gradient, and so on."""
    terms, seen = [Term(loss, 1)], set()
    for term in terms:
        value = term.part
        if isinstance(value, Value) and value.op and is_live(value) and value not in seen:
            seen.add(value)
            terms += _parts(value.op, term.sign) if len(terms) < MOST_TERMS else ()
    return terms


def _parts(op: Op, sign: int) -> Iterator[Term]:
    operands = [one for one in op.operands[:2] if isinstance(one, Value | int | float)]
    if op.kind is Kind.ELEMENTWISE and op.name in ("add", "sub"):
        for position, part in enumerate(operands):
            yield Term(part, -sign if position and op.name == "sub" else sign, op, position)
    elif op.kind is Kind.ELEMENTWISE and op.name in ("mul", "div"):
        live = [one for one in operands if isinstance(one, Value) and is_live(one)]
        if len(live) == 1 and (op.name == "mul" or live[0] is operands[0]):
            flips = any(not isinstance(one, Value) and one < 0 for one in operands)
            yield Term(live[0], -sign if flips else sign)
    elif op.kind is Kind.MATMUL and not op.outputs[0].shape and sum(map(is_live, op.inputs)) == 1:
        yield Term(next(filter(is_live, op.inputs)), sign)  # terms and their weights
    elif op.kind in (Kind.STACK, Kind.CONCAT):
        yield from (Term(part, sign, op, place) for place, part in enumerate(op.inputs))
    elif op.inputs and (op.kind in _PASSING or op.name in ("sum", "mean", "clone", "neg")):
        yield Term(op.inputs[0], -sign if op.name == "neg" else sign)
