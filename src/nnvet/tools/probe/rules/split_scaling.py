"""The evaluation inputs are scaled otherwise than the training inputs."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.model.figures import Table
from nnvet.model.findings import Finding, Proposal, Severity
from nnvet.model.location import Span
from nnvet.source import edits
from nnvet.source.text import node_at, span_of
from nnvet.tools.probe.base import Result
from nnvet.tools.probe.batches import Batch, Batches, Stream
from nnvet.tools.probe.origins import History, ancestors, line_apart, operands, placed, trail
from nnvet.tools.probe.recorder import Made
from nnvet.tools.probe.rows import affine_map, are_windows, distinct, joined, share_in

FEWEST_ROWS = 16
FAR = 0.25  # of the training spread: less than this is ordinary drift between splits
_APART = 0.02  # likewise, for two scalings, which differ by rounding if they are meant to be one


def rows_of(stream: Stream) -> Array | None:
    rows = joined([batch.main for batch in stream.kept])
    is_usable = rows.dtype.kind in "fu" and rows.ndim > 1 and len(rows) >= FEWEST_ROWS
    return rows.astype(float) if is_usable and np.isfinite(rows).all() else None


def _channels(rows: Array) -> Array:
    """A column for each feature, or for each channel of an image."""
    axis = 1 if rows.ndim > 2 and rows.shape[1] < rows.shape[-1] else -1
    return np.moveaxis(rows, axis, -1).reshape(-1, rows.shape[axis])


def gap(trained: Array, tested: Array) -> float:
    """How far the means or the spreads are apart, beyond chance, in the typical column."""
    x, y = _channels(trained), _channels(tested)
    varies = (x.std(0) > 0) & (y.std(0) > 0)
    if not varies.any():
        return 0
    x, y = x[:, varies], y[:, varies]
    gaps = np.abs(x.mean(0) - y.mean(0)) / x.std(0) + np.abs(np.log(y.std(0) / x.std(0)))
    return float(np.quantile(gaps, 0.75) - 2 * np.sqrt(1 / len(trained) + 1 / len(tested)))


def own_statistics(rows: Array, tolerance: float = 1e-4) -> str:
    """Which of their own statistics scaled `rows`, as a whole or by column, if any did."""
    each = rows.reshape(len(rows), -1)
    for table in (each, _channels(rows), rows.reshape(-1, 1)):
        table = table[:, table.std(0) > 0]
        if not table.size or (table.shape[1] == 1 and np.ptp(each.mean(1)) < 1e-4):
            continue  # each sample was scaled alone
        centres, spreads = np.abs(table.mean(0)), np.abs(table.std(0) - 1)
        if centres.max() < tolerance and spreads.max() < 0.05 + tolerance:
            return "mean and spread"
        ends = np.stack([table.min(0), table.max(0)])
        is_once = (table == ends[1]).mean() < 0.05 and len(np.unique(table)) > 256
        if is_once and any(np.abs(ends.T - (low, 1)).max() < 1e-5 for low in (0, -1)):
            return "least and greatest values"
    return ""


def finding_of(meant: Array, tested: Array, why: str) -> Finding:
    x, y = _channels(meant), _channels(tested)
    gaps = (np.abs(x.mean(0) - y.mean(0)) + np.abs(x.std(0) - y.std(0))) / (x.std(0) + 1e-9)
    column = int(gaps.argmax())
    usual, seen = (
        f"mean {one[:, column].mean().round(6):z.3g} and spread {one[:, column].std():.3g}"
        for one in (x, y)
    )
    return Finding(
        "split-scaling",
        Severity.WARNING,
        f"the evaluation inputs {why}: column {column} has {seen}, "
        f"against {usual} by the training's scaling",
        fix="scale every split by the statistics of the training rows, in one function",
        evidence={"column": column},
        explains=("scale-mismatch", "unnormalised-input"),
    )


def suspects(batches: Batches) -> Iterator[tuple[Stream, Array, Array]]:
    """The evaluations whose inputs lie too far from the training's, or too exactly at 0 and 1."""
    trained = rows_of(batches.training[0].stream)
    for stream in batches.tests if trained is not None else ():
        tested = rows_of(stream)
        if trained is None or tested is None or tested.shape[1:] != trained.shape[1:]:
            continue
        if share_in(tested, trained) > 0.5 or _is_by_batch(batches.training):
            continue
        # Windows that are cut afterwards weigh the ends of a series a little less.
        is_own = own_statistics(tested, 0.1 if are_windows(tested) else 1e-3)
        if is_own or gap(trained, tested) > FAR:
            yield stream, trained, tested


def _is_by_batch(batches: list[Batch]) -> bool:
    """Whether training too scales whatever it is given by its own statistics."""
    first, second = (batch.main.astype(float) for batch in (batches * 2)[:2])
    return share_in(first, second) < 0.5 and all(map(own_statistics, (first, second)))


@dataclass
class _Scaling:
    """What one side does to its numbers, after the two have parted."""

    steps: list[tuple[Made, Made]]  # after and before, the latest first
    gain: Array
    offset: Array

    @classmethod
    def of(cls, way: list[Made], other: list[Made], shape: tuple[int, ...]) -> "_Scaling":
        scaling = cls([], np.ones(shape), np.zeros(shape))
        for after, before in pairwise(way):
            if after in other:
                break
            found = affine_map(before.numbers, after.numbers)
            head = after.numbers.flat[:64]  # it may be only the first few rows
            if found and not np.allclose(before.numbers.flat[: len(head)], head, 1e-5):
                gain, offset = (_per_element(one, shape) for one in found)
                scaling.steps.append((after, before))
                scaling.offset = scaling.offset + scaling.gain * np.nan_to_num(offset)
                scaling.gain = scaling.gain * np.nan_to_num(gain, nan=1)
        return scaling


def _per_element(numbers: Array, shape: tuple[int, ...]) -> Array:
    """A series may be cut into windows after it is scaled, and an image have its axes turned."""
    if numbers.size == np.prod(shape):
        return numbers.reshape(shape)
    axes = [n for n, size in enumerate(shape) if size == numbers.size]
    if not axes:
        return np.asarray(np.nanmean(numbers))
    return numbers.reshape([-1 if n == axes[-1] else 1 for n in range(len(shape))])


def explain(history: History, batches: Batches) -> Iterator[Result]:
    """Data may differ between splits. It is a fault if the script's own steps make it so."""
    train = batches.training[0]
    way = trail(history.given(train, train.main))
    for stream, trained, tested in suspects(batches):
        test = stream.kept[0]
        other = trail(history.given(test, test.main))
        shape = trained.shape[1:]
        usual, own = _Scaling.of(way, other, shape), _Scaling.of(other, way, shape)
        meant = (tested - own.offset) / np.where(own.gain, own.gain, 1) * usual.gain + usual.offset
        if np.abs(meant - tested).mean() < _APART * trained.std() or not usual.steps:
            continue
        last = usual.steps[0][0]
        if len(last.numbers) < len(distinct(trained)) / 2 and own_statistics(last.numbers):
            continue  # each recording is scaled alone, in training too
        if found := _cause(way, other, usual, own, gap(trained, meant) < gap(trained, tested) / 2):
            cause, why = found
            finding = replace(finding_of(meant, tested, why), symptom=stream.site.span)
            finding.proposals = _without_fit(cause)
            yield placed(finding, cause, last.span, "the training inputs are scaled here")
            sides = {"training": trained, "evaluation": tested, "scaled as in training": meant}
            cells = [(name, f"{x.mean():z.3g}", f"{x.std():.3g}") for name, x in sides.items()]
            yield Table("Inputs", ("split", "mean", "spread"), cells)
            return


def _cause(
    way: list[Made], other: list[Made], usual: _Scaling, own: _Scaling, is_mended: bool
) -> tuple[Span | None, str] | None:
    last = usual.steps[0][0]
    for after, before in own.steps:
        if kind := own_statistics(after.numbers.astype(float)):
            small = (one for one in operands(after) if one.numbers.size < len(after.numbers))
            fitted = (one for one in small if one.span != after.span and before in ancestors(one))
            made = min(fitted, key=lambda one: one.order, default=after)
            return line_apart(made.site, last.site), f"are scaled by their own {kind}"
    if not is_mended:
        return None
    if len(own.steps) < len(usual.steps):
        return _lacking(way, other, usual), "lack a scaling that the training inputs have"
    theirs = {after.span for after, _ in usual.steps}
    different = [after for after, _ in own.steps if after.span not in theirs]
    if len(own.steps) > len(usual.steps):
        is_twice = not different and len({after.span for after, _ in own.steps}) < len(own.steps)
        span = line_apart(own.steps[0][0].site, last.site)
        return (span, "are scaled twice") if is_twice else None  # else it is a test of robustness
    if different:
        return different[-1].span, "are scaled by other numbers than the training inputs"
    return None


def _lacking(way: list[Made], other: list[Made], usual: _Scaling) -> Span | None:
    """The evaluation's last line before training that is not the training's too."""
    lines = {made.span for made in way}
    own = [m for m in other if m not in way and m.numbers.size > other[0].numbers[0].size]
    early = [made for made in own[1:] if made.step == usual.steps[0][0].step] or own[1:] or own
    apart = next((made for made in early if made.span not in lines), early[0])
    return line_apart(apart.site, usual.steps[0][0].site)


def _without_fit(cause: Span | None) -> tuple[Proposal, ...]:
    node = cause and node_at(cause)
    names = [n for n in ast.walk(node) if getattr(n, "attr", "") == "fit_transform"] if node else []
    if not (cause and len(names) == 1 and isinstance(name := names[0], ast.Attribute)):
        return ()
    edit = edits.replace(span_of(name, cause), f"{ast.unparse(name.value)}.transform")
    return edits.propose("use the statistics of the training rows", edit)
