"""The loss counts the labels of positions that are only padding."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, takewhile

import numpy as np

from nnvet.adapters.batches import Loss
from nnvet.analysis.trees import Array
from nnvet.model.figures import Bars
from nnvet.model.findings import Finding, Severity
from nnvet.model.location import Span
from nnvet.source import edits
from nnvet.source.text import node_at, span_of
from nnvet.tools.probe.base import Result
from nnvet.tools.probe.batches import Batch, Batches
from nnvet.tools.probe.origins import History, trail
from nnvet.tools.probe.recorder import Made

_LEAST_SHARE = 0.05  # less than this does not move the loss
_FEWEST_LENGTHS = 3  # a blank stretch of one length is a part of the task


@dataclass(frozen=True)
class Padding:
    fill: float  # the label that padded positions have
    padded: int
    counted: int
    is_own_label: bool  # whether no real position has it

    def finding(self) -> Finding:
        share = self.padded / self.counted
        return Finding(
            "padding-in-labels",
            Severity.WARNING,
            f"{self.padded:,} of the {self.counted:,} labels that the loss counts ({share:.0%}) "
            f"are padding, with the label {self.fill:g}",
            fix="give padded positions the label that the loss ignores, or mask them out of it",
            evidence={"label": self.fill, "padded": self.padded, "counted": self.counted},
        )


def padding_in(
    batches: Sequence[tuple[Sequence[Array], Array]], ignored: int | None
) -> Padding | None:
    """Of the inputs and the labels of some batches. The labels have a row for each sequence."""
    padded, real, lengths = [], [], set()
    for inputs, labels in batches:
        blank = max((_blank(one, labels) for one in inputs), key=np.sum)
        lengths |= set(blank.sum(1).tolist())
        padded.append(labels[blank])
        real.append(labels[~blank & ~np.roll(blank, -1, 1)])  # a shift brings the first one forward
    fills, counts = np.unique(np.concatenate(padded), return_counts=True)
    if len(lengths) < _FEWEST_LENGTHS or counts.max() < 0.8 * counts.sum():
        return None
    fill, others = fills[counts.argmax()], np.concatenate(real)
    counted = sum(int((labels != ignored).sum()) for _, labels in batches)
    if fill == ignored or counts.max() < _LEAST_SHARE * counted or (others == fill).mean() > 0.95:
        return None
    return Padding(float(fill), int(counts.max()), counted, not (others == fill).any())


def _blank(inputs: Array, labels: Array) -> Array:
    """The positions at one end of each row that hold what no other position does."""
    nothing = np.zeros(labels.shape, bool)
    if inputs.ndim not in (2, 3) or len(inputs) != len(labels):
        return nothing
    is_aligned = inputs.shape[1] - labels.shape[1] in (0, 1)
    found = [nothing]
    for end in (-1, 0) if inputs.ndim == 3 or inputs.dtype.kind != "f" else ():
        ends, counts = np.unique(inputs[:, end], return_counts=True)
        for fill in ends[np.argsort(-counts)[:2]]:
            is_fill = (inputs == fill).reshape(*inputs.shape[:2], -1).all(2)
            run = _run_of(is_fill, end)
            # The first of a row may be a token that also serves as padding.
            if run[:, end].all() and not run.all(1).any() and inputs.max() == 1:
                continue  # the ones of a mask
            if run.sum() >= 0.9 * is_fill[:, 1:].sum() and not run.all(1).any():
                # An encoder's padding shows which token it is, but not where the labels have it.
                own = run[:, -labels.shape[1] :] if is_aligned else _run_of(labels == fill, -1)
                found.append(
                    own if is_aligned or (inputs.ndim == 2 and inputs.max() > 1) else nothing
                )
    return max(found, key=np.sum)


def _run_of(marks: Array, end: int) -> Array:
    step = -1 if end else 1
    return np.logical_and.accumulate(marks[:, ::step], axis=1)[:, ::step]


def _labels_of(batch: Batch, loss: Loss) -> Array | None:
    labels = batch.labels.get(loss.path or (), loss.target)
    labels = labels[..., 0] if labels.ndim == 3 and labels.shape[2] == 1 else labels
    is_rows = (
        labels.ndim in (1, 2) and not labels.size % batch.size and labels.size > 2 * batch.size
    )
    return labels.reshape(batch.size, -1) if is_rows else None


def search(batches: Sequence[Batch]) -> Padding | None:
    found = [
        (list(batch.inputs.values()), labels, loss)
        for batch in batches[:32]
        if (loss := batch.loss) and not (loss.is_masked or loss.weights is not None)
        if loss.kind not in ("ctc", "eq", "ne", "mul", "sub", "custom")
        if (labels := _labels_of(batch, loss)) is not None
    ]
    # A model that is free to choose the length of its answer has to learn where that ends.
    is_free = not batches[0].labels and any(
        all(one.ndim < 2 or one.shape[1] - labels.shape[1] not in (0, 1) for one in inputs)
        for inputs, labels, _ in found
    )
    return (
        padding_in([one[:2] for one in found], found[0][2].ignored)
        if found and not is_free
        else None
    )


def explain(history: History, batches: Batches) -> Iterator[Result]:
    padding, batch = search(batches.training), batches.training[0]
    if padding is None or batch.loss is None or (labels := _labels_of(batch, batch.loss)) is None:
        return
    loss, width, fill = batch.loss, labels.shape[1], padding.fill

    def is_padded(made: Made) -> bool:
        rows = made.numbers
        return rows.ndim > 0 and rows.shape[-1] - width in (0, 1) and fill in rows[..., [0, -1]]

    way = list(takewhile(is_padded, trail(history.given(batch, labels))[1:]))
    inputs = {
        made.span for one in batch.inputs.values() for made in trail(history.given(batch, one))
    }
    finding = replace(padding.finding(), cause=way[-1].span if way else batch.stream.site.span)
    if any(np.array_equal(one, labels) for one in batch.inputs.values()):
        finding.cause = _copy_among(history, batch, is_padded)
    elif way and way[-1].span in inputs:  # the inputs need their padding
        own = [made for made in way if made.span not in inputs]
        finding.cause = own[-1].span if own else loss.site.span
        if loss.site.direct or not batch.labels:  # the user has a say in the loss
            finding = _at_loss(finding, history, loss, padding)
    yield replace(finding, symptom=loss.site.span)
    yield Bars("Labels", {"real": padding.counted - padding.padded, "padding": padding.padded})


def _copy_among(history: History, batch: Batch, is_padded: Callable[[Made], bool]) -> Span | None:
    """Labels that equal the inputs are the second of two such arrays in a batch or a call."""
    call = Made(batch.stream.site, None, [], 0, 0, held=history.read_at(batch.stream.site))
    for holder in (*history.made, call):
        for first, second in combinations(filter(is_padded, holder.held), 2):
            if np.array_equal(first.numbers, second.numbers):
                return (holder if first is second else second).span
    return call.span


def _at_loss(finding: Finding, history: History, loss: Loss, padding: Padding) -> Finding:
    criteria = (made for made in history.read_at(loss.site) if made.kind.endswith("Loss"))
    span = next((made.span for made in criteria), loss.site.span)
    call = getattr(node_at(span), "value", None) if span and not loss.site.direct else None
    span = span_of(call, span) if span and isinstance(call, ast.Call) else span
    edit = edits.set_keyword(span, "ignore_index", f"{padding.fill:g}")
    proposals = (
        edits.propose("ignore the padding", edit) if padding.is_own_label and loss.ignored else ()
    )
    return replace(finding, cause=span, proposals=proposals)
