"""A Keras layer refused the number of axes that it was given."""

from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.places import built_at, made_at
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.shapes._remedies import with_keyword


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    op = crash.op
    if op is None or "ranks" not in op.args or not op.inputs:
        return None
    (fewest, most), given = op.args["ranks"], op.inputs[0]
    if fewest <= len(given.shape) <= most:
        return None
    failure, is_short = ShapeCrash(crash, record), len(given.shape) < fewest
    source = _where_rank_was_set(given)
    cause = built_at(source.op) if source.op else made_at(source)
    needed = fewest if is_short else most
    is_last_step = source.op and source.op.kind is Kind.RECURRENT and is_short
    return failure.finding(
        "layer-rank",
        f"{failure.refuser} needs {needed} axes, but is given {shape_text(given.shape)}",
        cause,
        _fix(source, op, is_short),
        [(cause, f"gives {shape_text(source.shape)}")],
        source.op,
        lineages=(),
        proposals=with_keyword(cause, "return_sequences", "True") if is_last_step else (),
        needed=needed,
    )


def _where_rank_was_set(value: Value) -> Value:
    while value.op and value.op.inputs and len(value.op.inputs[0].shape) == len(value.shape):
        value = value.op.inputs[0]
    return value


def _fix(source: Value, refuser: Op, is_short: bool) -> str:
    maker = source.op
    if maker and maker.kind is Kind.RECURRENT and is_short:
        return "pass return_sequences=True, so that the next layer gets every time step"
    if maker and maker.inputs:
        return f"move this {maker.name} after the layer, or reshape what it gives"
    if not is_short:
        return "leave the batch axis out of an Input's shape, and drop any spare axis"
    if refuser.kind is Kind.LINEAR:
        return f"put a batch axis first: (None, {source.shape[-1]}) in build, x[None] for data"
    if refuser.kind is Kind.RECURRENT:
        return "give it the axes (batch, time, features); one feature needs x[..., None]"
    return "add the missing axis: x[..., None] for one channel, x[None] for a batch of one"
