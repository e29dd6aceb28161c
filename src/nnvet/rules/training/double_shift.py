"""Labels are shifted by the script and again by the loss, so the model learns to skip a token."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.training import remedies
from nnvet.analysis.training.comparisons import MOVING, Comparison, Pass, unmoved
from nnvet.analysis.training.statements import holds_slice_from_one, slice_from_one
from nnvet.model.events import Backward
from nnvet.model.findings import Finding, Severity, labelled
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.training.trainers import beyond_trainer

if TYPE_CHECKING:
    from numpy.typing import NDArray

MOST_PASSES = 3  # the shift is the same in every pass
FEWEST_TOKENS = 8  # fewer can match by chance
_CARRYING = (*MOVING, Kind.PAD, Kind.ASSIGN, Kind.EMBEDDING)


@dataclass
class _Memory:
    passes: int = 0


@on(Backward)
@beyond_trainer
def check(event: Backward, record: Record) -> Finding | None:
    memory = record.state(_Memory)
    memory.passes += 1
    if memory.passes > MOST_PASSES:
        return None
    walk = Pass(event.loss)
    lookups = map(_tokens_of, walk.ops)
    texts = [v.array for v in lookups if v and len(v.shape) == 2 and v.array is not None]
    scored = [one for one in walk.comparisons() if not _labels_of(one).is_float]
    # With a head for each of several tokens ahead, the shifts are meant.
    if len(scored) != 1 or not texts:
        return None
    loss, labels = scored[0].op, _labels_of(scored[0])
    shift = _last_shift(labels)
    if shift is None or _last_shift(scored[0].prediction) is not None:
        return None
    given = _unpadded(shift.inputs[0])
    array = given.array
    if array is None or array.ndim != 2:
        return None
    if _runs_down(shift):
        array, texts = array.T, [text.T for text in texts]
    is_ahead = any(_share_equal(array, text[:, 1:]) > 0.8 for text in texts)
    is_level = any(_share_equal(array, text) >= 0.6 for text in texts)
    if is_level or not is_ahead:
        return None
    memory.passes = MOST_PASSES
    return _finding(given, shift, loss)


def _tokens_of(op: Op) -> Value | None:
    """Outside PyTorch an embedding is spelt as an index into a weight."""
    if op.name == "embedding":
        return op.args.get("index")
    is_lookup = op.kind in (Kind.INDEX, Kind.GATHER) and len(op.inputs) == 2
    return op.inputs[1] if is_lookup and unmoved(op.inputs[0]).role is Role.PARAMETER else None


def _labels_of(comparison: Comparison) -> Value:
    op = comparison.target.op
    return op.inputs[0] if op and op.name == "one_hot" else comparison.target


def _shifts(op: Op) -> bool:
    """Whether it moves each element of a sequence one place to the left."""
    if op.name == "roll":
        return op.args.get("shifts", op.args.get("shift")) in (-1, (-1,), [-1])
    index = op.args.get("index", ()) if op.kind is Kind.INDEX else ()
    return any(isinstance(part, slice) and part.start == 1 and part.step is None for part in index)


def _runs_down(shift: Op) -> bool:
    """Whether the sequence is axis 0."""
    if shift.name == "roll":
        return shift.args.get("axis") == 0
    first = shift.args["index"][0]
    return isinstance(first, slice) and first.start == 1


def _last_shift(value: Value) -> Op | None:
    while (op := value.op) and op.inputs:
        if _shifts(op):
            return op
        if op.kind not in _CARRYING and op.name not in ("masked_fill", "log_softmax"):
            break
        value = op.inputs[0]
    return None


def _unpadded(value: Value) -> Value:
    return value.op.inputs[0] if value.op and value.op.kind is Kind.PAD else value


def _share_equal(labels: "NDArray[Any]", text: "NDArray[Any]") -> float:
    """Short of 1 even for a match, since a few differ where a padded sequence ends."""
    length = text.shape[1]
    if len(labels) != len(text) or not 0 <= labels.shape[1] - length <= 2:
        return 0.0
    counted = labels[:, :length] >= 0  # a negative label is one to ignore
    equal = (labels[:, :length] == text)[counted]
    return float(equal.mean()) if equal.size >= FEWEST_TOKENS else 0.0


def _shifted_outside(labels: Value, second: Op) -> Span | None:
    """The first shift was of a list or a NumPy array, or ran in a worker."""
    sources = (v for v in ancestors(labels) if v.op is None or v.op.kind is Kind.IMPORT)
    source = next(sources, None)
    entered = source.site.span if source else None
    if entered is None or second.site.direct:
        return second.site.span
    return slice_from_one(entered) or entered


def _cuts_window(op: Op) -> bool:
    """As `text[i + 1 : i + 1 + n]` does."""
    index = op.args.get("index", ()) if op.kind is Kind.INDEX and op.site.direct else ()
    starts = any(isinstance(part, slice) and part.start for part in index)
    return starts and op.site.span is not None and holds_slice_from_one(op.site.span)


def _finding(labels: Value, second: Op, loss: Op) -> Finding:
    earlier = [value.op for value in ancestors(labels) if value.op]
    first = next(filter(_shifts, earlier), None) or next(filter(_cuts_window, earlier), None)
    cause = first.site.span if first else _shifted_outside(labels, second)
    notes = {second.site.span: "shifts them again", cause: "the labels are one token ahead"}
    return Finding(
        "double-shift",
        Severity.ERROR,
        "the labels are shifted twice, so the model learns to predict the token after the next: "
        "they are one place ahead of the input already, and the loss shifts them again",
        cause,
        loss.site.span,
        "shift once: give the model labels equal to its input ids, and leave the shift to the loss",
        evidence={"offset": 2},
        labels=labelled(*notes.items()),
        proposals=remedies.unshifted(cause),
    )
