"""A Keras model is given data of another shape than its `Input` declares."""

from math import prod

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.places import made_at
from nnvet.analysis.wording import counted, shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import UNKNOWN, Shape, Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import on

CODE = "declared-input"


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    op = crash.op
    if op is None or "declared" not in op.args:
        return None
    failure, declared, given = ShapeCrash(crash, record), op.args["declared"], op.inputs
    if len(declared) != len(given):
        message = f"the model takes {counted(len(declared), 'input')}, but is given {len(given)}"
        fix = "pass one array for each Input, in a list in their order or a dict by their names"
        return failure.finding(CODE, message, failure.symptom, fix, lineages=())
    pairs = [pair for pair in zip(declared, given, strict=True) if not _fits(*pair)]
    if not pairs:
        return None
    takes, gets = pairs[0]
    fix, data_is_wrong = _remedy(takes.shape, gets.shape, op.args["has_run"])
    if _is_decoded(gets) and len(takes.shape) == len(gets.shape):
        fix, data_is_wrong = f"make this layer give {shape_text(takes.shape)}", True
    if len(pairs) == 2 and _fits(takes, pairs[1][1]) and _fits(pairs[1][0], gets):
        fix, data_is_wrong = "pass the arrays in the order of the model's inputs", True
    data = (made_at(gets) if gets.op else None) or failure.symptom
    return failure.finding(
        CODE,
        f"the model takes {shape_text(takes.shape)}, but is given {shape_text(gets.shape)}",
        data if data_is_wrong else takes.site.span,
        fix,
        [(takes.site.span, shape_text(takes.shape)), (data, f"gives {shape_text(gets.shape)}")],
        lineages=(),
        declared=takes.shape,
        given=gets.shape,
    )


def _is_decoded(data: Value) -> bool:
    """A generator has to match the real data, which its critic was declared for."""
    near = ancestors(data, through=lambda one: bool(one.op and one.op.kind is Kind.ELEMENTWISE))
    return any(one.op and one.op.kind is Kind.CONV for one in near)


def _fits(declared: Value, given: Value) -> bool:
    """Keras adds or drops a last axis of size 1 by itself."""
    takes, gets = declared.shape, given.shape
    return _alike(takes, gets) or _alike((*takes, 1), gets) or _alike(takes, (*gets, 1))


def _alike(takes: Shape, gets: Shape) -> bool:
    pairs = zip(takes, gets, strict=False)
    return len(takes) == len(gets) and all(
        one == other or UNKNOWN in (one, other) for one, other in pairs
    )


def _remedy(takes: Shape, gets: Shape, has_run: bool) -> tuple[str, bool]:
    """The fix, and whether it is the data that must change."""
    sample, given = takes[1:], gets[1:]
    # `predict` has cut a lone sample into batches along its first axis.
    lacks_batch = len(gets) == len(sample) and _alike(sample[1:], given)
    # Without its first axis, a vector or a square image would be no sample at all.
    is_sample = gets == sample and (len(gets) == 1 or (len(gets) == 3 and gets[0] == gets[1]))
    if lacks_batch and (has_run or is_sample):
        return "add a batch axis: x[None] for one sample, .batch(size) for a data set", True
    if lacks_batch:
        return f"leave the batch axis out of the shape: Input({shape_text(given)})", False
    if len(takes) == len(gets) - 1 and _alike(takes, given):
        return f"put the batch axis first: build({shape_text((UNKNOWN, *takes))})", False
    if has_run:
        return f"prepare this data like the rest, as {shape_text(takes)}", True
    if sorted(sample) == sorted(given):
        return f"transpose the data to {shape_text(takes)}, or declare {shape_text(given)}", False
    if prod(sample) == prod(given):
        return f"reshape the data to {shape_text(takes)}, or declare {shape_text(given)}", False
    return f"declare the shape of one sample of the data: Input({shape_text(given)})", False
