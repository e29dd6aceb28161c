"""The variants in which the inputs, or the targets, have a mean of 0 and a spread of 1."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nnvet.analysis.training.scales import first_layers
from nnvet.analysis.trees import Array
from nnvet.model.changes import EditSource
from nnvet.model.findings import Finding, Severity
from nnvet.model.location import Span
from nnvet.rules.numerics.operands import written
from nnvet.source import edits
from nnvet.source.bindings import argument_for
from nnvet.source.text import node_at, span_of
from nnvet.tools.probe.base import Reruns, Result
from nnvet.tools.probe.batches import Batches
from nnvet.tools.probe.learning.skill import Task
from nnvet.tools.probe.learning.training import Training
from nnvet.tools.probe.learning.variant import Variant
from nnvet.tools.probe.origins import History, Question, trail
from nnvet.tools.probe.recorder import Made
from nnvet.tools.probe.rows import affine_map, share_in

# The usual weights and rates are made for data of about 1. Data from 0 to 1 is within all three.
_LARGE, _SMALL, _OFF_CENTRE = 10.0, 0.02, 8.0
_ALIKE = 4  # columns whose spreads differ by less can share one scale


@dataclass(frozen=True, kw_only=True)
class _Standardised(Variant):
    """It is made where the batch is handed over or, failing that, where the data is made."""

    role: str
    function: str  # its source

    @property
    def can_run(self) -> bool:
        return True

    def located(self, reruns: Reruns) -> Variant:
        answers = _Origin(self.role, batches=1).run(reruns)
        span = next((one.cause for one in answers if isinstance(one, Finding)), None)
        match span and node_at(span):
            case ast.Assign(_, value) | ast.Return(value) if span and value and not all(self.edits):
                edit = edits.wrap(span_of(value, span), f"{self.function}({{}})")
                return replace(self, span=span, edits=(edit,))
        return replace(self, span=span or self.span)


@dataclass
class _Origin(Question):
    """The line that put the data on a bad scale or, if it came so, the last that prepared it."""

    role: str

    def answer(self, history: History, batches: Batches) -> Iterator[Result]:
        batch = batches.training[0]
        given = batch.main if self.role == "input" or batch.target is None else batch.target
        way = trail(history.given(batch, given))
        steps = list(pairwise(way))
        spoilt = (
            made
            for made, source in steps
            if affine_map(source.numbers, made.numbers) and _worst_column(source.numbers) is None
        )
        # A batch or a sample is no place for it, unless that is all of the data.
        least = min(given.size + 1, max(one.numbers.size for one in way))
        whole = ((made, source) for made, source in steps[1:] if made.numbers.size >= least)
        prepared = (made for made, source in whole if not _only_picks(made, source))
        # A loader or a data set may convert its arrays, but is no place to scale them.
        loaders = {one.span for one in history.made if one.array is None and _is_named(one.span)}
        prepared = (made for made in prepared if made.span not in loaders)
        found = next(spoilt, None) or next(prepared, way[-1])
        yield Finding("", Severity.NOTE, "", found.span)  # an answer has to be a result


def _is_named(span: Span | None) -> bool:
    """Whether the statement gives a plain name to what it makes."""
    node = span and node_at(span)
    return isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)


def _only_picks(made: Made, source: Made) -> bool:
    """Whether it is a split or a shuffle."""
    part, whole = made.numbers, source.numbers
    is_alike = made.kind == source.kind and part.dtype == whole.dtype and part.ndim == whole.ndim
    return is_alike and share_in(part, whole) == 1


def scales(training: Training) -> Iterator[Variant]:
    inputs, targets = training.pairs
    if inputs is not None and (inputs.dtype.kind == "f" or not training.has_embedding):
        yield from _standardised("input", inputs, *_given_input(training))
    if training.targets.task is Task.VALUES and training.fits_targets:
        yield from _standardised("target", targets, _given_target(training))


def _columns(array: Array) -> Array:
    """An image is one column."""
    return array.astype(float).reshape(-1, array.shape[-1] if array.ndim in (2, 3) else 1)


def _worst_column(array: Array) -> int | None:
    """None if all are on a usual scale."""
    means, spreads = _columns(array).mean(0), _columns(array).std(0)
    sizes = np.hypot(means, spreads) * (spreads > 0)
    offsets = abs(means) / np.where(spreads > 0, spreads, np.inf)
    if sizes.max() > _LARGE or 0 < spreads.max() < _SMALL:
        return int(sizes.argmax())
    if (are_faint := (spreads > 0) & (spreads < _SMALL / 5)).any():
        return int(are_faint.argmax())
    return int(offsets.argmax()) if offsets.max() > _OFF_CENTRE else None


def _standardised(
    role: str, array: Array, span: Span | None, key: int | str | None = None
) -> Iterator[Variant]:
    """`span` gives the array, or a container that has it under `key`."""
    if (worst := _worst_column(array)) is None:
        return
    columns = _columns(array)
    if columns.std() < _ALIKE * np.min(columns.std(0), where=columns.std(0) > 0, initial=np.inf):
        subject, mean, spread = f"the {role}s have", columns.mean(), columns.std()
        function = f"(lambda a: (a - {float(mean)}) / {float(spread)})"
    else:
        subject = f"column {worst} of the {role}s has"
        mean, spread = columns[:, worst].mean(), columns[:, worst].std()
        axes = (0, 1) if array.ndim == 3 else 0
        function = f"(lambda a: (a - a.mean({axes})) / (a.std({axes}) + 1e-12))"
    yield _Standardised(
        f"{role}-scale",
        f"{subject} a mean of {mean:.4g} and a standard deviation of {spread:.3g}",
        f"the {role}s standardised",
        f"subtract the mean of the training {role}s from those of every split, and divide by "
        "their standard deviation",
        span,
        (_applied(function, span, key),),
        is_abnormal=True,
        is_remedy=False,  # the other splits need the same
        role=role,
        function=function,
    )


def _applied(function: str, span: Span | None, key: int | str | None) -> EditSource | None:
    part = f"{function}(b[{key!r}])"
    if isinstance(key, str):
        function = f"(lambda b: b | {{{key!r}: {part}}})"
    elif key is not None:
        function = f"(lambda b: (*b[:{key}], {part}, *b[{key + 1}:]))"
    return edits.wrap(span, f"{function}({{}})")


def _given_input(training: Training) -> tuple[Span | None, int | str | None]:
    if not training.batches:
        layers = first_layers(training.walk) if training.walk else []
        return written(*layers[0]) if layers else None, None
    batch = training.batches[0]
    if training.is_fit:  # with no targets beside it, it is a data set
        return _given_target(training) and _argument(batch.stream.site.span, "x", 0), None
    key, *within = max(batch.inputs, key=lambda path: batch.inputs[path].size)
    span = _argument(batch.stream.site.span, str(key), key if isinstance(key, int) else -1)
    return span, next(iter(within), None)


def _given_target(training: Training) -> Span | None:
    if training.is_fit:
        return _argument(training.batches[0].stream.site.span, "y", 1)
    found = training.comparison
    if found is None:
        return None
    return written(found.op, found.target) or _argument(found.op.site.span, "target", 1)


def _argument(span: Span | None, name: str, position: int) -> Span | None:
    call = span and node_at(span)
    names = [*[""] * position, name] if position >= 0 else []
    given = argument_for(call, name, names) if isinstance(call, ast.Call) else None
    return span_of(given, span) if span and given else None
