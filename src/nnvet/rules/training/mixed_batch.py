"""A sample's prediction is made from other samples of its batch."""

import ast
from collections import Counter
from dataclasses import dataclass, field

from nnvet.analysis.axes import chosen_axes
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.places import built_at, place_of
from nnvet.analysis.training.comparisons import Comparison, Pass
from nnvet.analysis.training.cuts import ops_of_step
from nnvet.analysis.training.samples import Samples, Track
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Backward
from nnvet.model.findings import Finding, Proposal, Severity, labelled
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.rules.numerics.operands import written
from nnvet.rules.registry import on
from nnvet.source import edits
from nnvet.source.text import arguments_at, node_at, span_of

PASSES_PER_LOSS = 2  # each walks every axis, and later ones repeat these


@dataclass
class _Memory:
    passes: Counter[Site] = field(default_factory=Counter)


@on(Backward)
def check(event: Backward, record: Record) -> Finding | None:
    passes = record.state(_Memory).passes
    passes[event.site] += 1
    if passes[event.site] > PASSES_PER_LOSS:
        return None
    walk = Pass(event.loss)
    comparisons = walk.comparisons()
    if not comparisons:
        return None
    samples = Samples(walk)
    for pair in comparisons:
        made = [track for track in samples.of(pair.prediction) if track.stride]
        if made:
            record.passed("batch-independence")
        for wanted in samples.of(pair.target):
            if wanted.fault or not wanted.stride:
                continue
            alike = [track for track in made if track.count == wanted.count]
            rounds = wanted.rounds_in(pair.target)
            lined_up = [track for track in alike if track.rounds_in(pair.prediction) == rounds]
            for track in lined_up:
                if track.fault and _is_mistake(track, wanted, pair, record):
                    return _mixed(track.fault, track.count, pair.op)
            is_known = wanted.is_batch and any(track.is_batch for track in alike)
            # Batch or not, an axis of one size was flattened in two ways. A square hides which.
            rows = pair.target.shape[0]
            is_known |= bool(alike) and rounds == 1 and rows not in (wanted.count, wanted.count**2)
            if is_known and not lined_up and (finding := _out_of_order(pair, wanted.count)):
                return finding
    return None


def _is_mistake(track: Track, wanted: Track, pair: Comparison, record: Record) -> bool:
    op = track.fault
    assert op is not None
    if op.kind is Kind.REDUCE and op.outputs[0].shape[:1] != (track.count,):
        has_no_other_batch = track.mistaken > 1 and len(pair.target.shape) == 1
        return (wanted.is_batch or has_no_other_batch) and not _is_batch_statistic(op, record)
    if op.kind is Kind.ALONG and (len(op.inputs[0].shape) < 2 or _adds_up(pair.target, axis=0)):
        return False  # scores of a list, or weights of a loss's rows
    if not track.mistaken or wanted.is_batch:
        return op.kind is not Kind.REDUCE or len(op.inputs[0].shape) > 2
    # The op may be right that axis 0 is time, unless the target has no place for its batch.
    return op.name != "cumsum" and (
        wanted.stride % track.mistaken > 0 or _adds_up(pair.target, axis=1)
    )


def _adds_up(target: Value, axis: int) -> bool:
    """Whether `target` is a table of distributions along `axis`."""
    array = target.array
    if array is None or array.ndim != 2 or array.shape[axis] < 2:
        return False
    return bool((abs(array.sum(axis) - 1) < 1e-3).all())


def _is_batch_statistic(op: Op, record: Record) -> bool:
    """Whether the layer is a batch normalisation of its own make, or akin to one."""
    source = op.inputs[0]
    axes = chosen_axes(op.args.get("axis"), len(source.shape))
    in_layer = [other for other in ops_of_step(record) if other.call is op.call]
    if any(value.role is Role.BUFFER for other in in_layer for value in other.inputs):
        return True
    if len(axes) == len(source.shape):
        return op.name not in ("norm", "sum")
    # Batch normalisation pools every axis but the channels, and is followed by a subtraction.
    centres = any(other.name == "sub" and source in other.inputs for other in in_layer)
    return op.name in ("std", "var") or (centres and len(source.shape) - len(axes) == 1)


def _out_of_order(pair: Comparison, count: int) -> Finding | None:
    near = ancestors(pair.prediction, through=lambda v: v.shape[:1] == pair.prediction.shape[:1])
    merge = next((v.op for v in near if v.op and _merges_behind(v.op, count)), None)
    if merge is None:
        return None
    message = (
        f"{_change(merge)} puts the rows in another order than the target's, "
        "so each prediction is scored against another sample's target"
    )
    fix = "transpose the batch axis to the front before flattening, as it is in the target"
    return _finding(message, place_of(merge), fix, merge, count, pair.op)


def _merges_behind(op: Op, count: int) -> bool:
    before = op.inputs[0].shape if op.kind is Kind.RESHAPE else ()
    return count in before[1:2] and op.outputs[0].shape[:1] == (before[0] * count,)


def _change(op: Op) -> str:
    before, after = shape_text(op.inputs[0].shape), shape_text(op.outputs[0].shape)
    return f"the reshape from {before} to {after}"


def _mixed(op: Op, count: int, loss: Op) -> Finding:
    cause, leak = place_of(op), f"the {count} samples of the batch leak into each other"
    shape = shape_text(op.inputs[0].shape)
    if op.kind is Kind.RESHAPE:
        message = f"{_change(op)} cuts across the batch axis, so {leak}"
        fix = "a reshape moves no data: permute the axes into the order you want, then reshape"
    elif op.kind is Kind.REPEAT:
        message = f"{op.name} copies the rows of {shape} in another order than the rest, so {leak}"
        fix = "repeat_interleave gives a a b b, and repeat gives a b a b: use the other one"
    elif op.kind is Kind.EINSUM:
        message = f'"{op.args["equation"]}" sums over the batch axis of one operand, so {leak}'
        fix = "give the batch axis the same letter in every term"
    elif op.kind in (Kind.RECURRENT, Kind.ATTENTION):
        message = f"{op.name} takes the batch axis of {shape} for the sequence, so {leak}"
        cause, fix = built_at(op), "make batch_first agree with the order of the input's axes"
        if len(op.inputs[0].shape) == 2:  # taken for one sequence, whatever `batch_first` says
            cause, fix = place_of(op), "give the input an axis for the sequence, beside the batch's"
    else:
        message = f"{op.name} runs along the batch axis of {shape}, so {leak}"
        fix = "name the axis that you mean, such as that of the features or of the sequence"
    return _finding(message, cause, fix, op, count, loss)


def _finding(message: str, cause: Span | None, fix: str, op: Op, count: int, loss: Op) -> Finding:
    labels = {loss.site.span: "takes each row for one sample", cause: "mixes the samples"}
    return Finding(
        "mixed-batch",
        Severity.ERROR,
        message,
        cause,
        loss.site.span,
        fix,
        evidence={"op": op.name, "shape": op.inputs[0].shape, "batch": count},
        labels=labelled(*labels.items()),
        explains=("samples-mix", "sees-future", "padding-leak", "cache-mismatch"),
        trail=(op, loss),
        proposals=_remedies(op, cause, count),
    )


def _remedies(op: Op, cause: Span | None, count: int) -> tuple[Proposal, ...]:
    shape = op.inputs[0].shape
    if op.kind in (Kind.RECURRENT, Kind.ATTENTION):
        return edits.propose("the batch is first", edits.set_keyword(cause, "batch_first", "True"))
    if op.kind is Kind.RESHAPE and shape[1:2] == (count,) and cause:
        match node_at(cause):
            case ast.Call(ast.Attribute(array, "view") as method):  # it would refuse the strides
                text = edits.filled("{}.swapaxes(0, 1).reshape", array, ast.unparse(array))
                edit = edits.replace(span_of(method, cause), text)
            case ast.Call(ast.Attribute(array)) if not written(op, 0):
                edit = edits.wrap(span_of(array, cause), "{}.swapaxes(0, 1)")
            case _:
                edit = edits.wrap(written(op, 0), "{}.swapaxes(0, 1)")
        return edits.propose("the batch has to come first before the reshape", edit)
    if op.kind in (Kind.ALONG, Kind.REDUCE) and cause:
        zeros = [one for one in arguments_at(cause) if ast.unparse(one) == "0"]
        # Along an axis of one element, nothing would be computed.
        axes = [axis for axis, size in enumerate(shape) if axis and size > 1]
        others = (edits.replace(span_of(one, cause), str(axis)) for one in zeros for axis in axes)
        return tuple(one for edit in others for one in edits.propose("the axis is wrong", edit))
    return ()
