"""The target is a random draw, and the input was mixed with another one."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.training.comparisons import DISTANCES, Pass, unmoved
from nnvet.analysis.trees import Array
from nnvet.model.findings import Finding, Severity
from nnvet.model.graph import Value
from nnvet.model.location import Site
from nnvet.source.bindings import Function, parameters_of
from nnvet.source.text import nodes_around
from nnvet.tools.probe.base import Result
from nnvet.tools.probe.batches import Batch, Batches
from nnvet.tools.probe.origins import History, line_apart, operands, placed, trail
from nnvet.tools.probe.recorder import Made
from nnvet.tools.probe.rows import correlation, joined, ranks, repeats, share_in

_DRAWS = ("randn", "randn_like", "normal", "random_normal")
_SIGMAS = 4  # a correlation within so many standard errors of 0 is none


def unreached(inputs: Sequence[Array], target: Array) -> Finding | None:
    """`target` is standard normal noise, and no input of its size has any of it."""
    error = 1 / np.sqrt(target.size)
    alike = [one for one in inputs if one.size == target.size and one.dtype.kind == "f"]
    moments = (target.mean(), (target.std() - 1) * 1.4, ((target**4.0).mean() - 3) / 10)
    if not alike or target.size < 128 or max(map(abs, moments)) > _SIGMAS * error:
        return None
    found = max(abs(correlation(one, target)) for one in alike)
    return _finding(target.size, found) if found < _SIGMAS * error else None


def _finding(size: int, found: float) -> Finding:
    return Finding(
        "noise-drawn-twice",
        Severity.WARNING,
        f"the target is a random draw that never reached the input: over {size:,} numbers their "
        f"correlation is {found:.3f}, so the best that the model can predict is 0",
        fix="draw the noise once, and use it both to corrupt the input and as the target",
        evidence={"correlation": found, "numbers": size},
    )


def search(batches: Sequence[Batch]) -> Finding | None:
    pairs = [(b.main, b.loss.target) for b in batches if b.loss and b.loss.kind in DISTANCES]
    pairs = [(x, y) for x, y in pairs if x.size == y.size and x.shape == batches[0].main.shape]
    if len(pairs) < 2:
        return None
    inputs, target = (joined(side, 1 << 18) for side in zip(*pairs, strict=True))
    return None if repeats(target) > 0.5 else unreached([inputs], target)


def in_trace(loss: Value) -> Finding | None:
    """From the ops of one pass, for draws that the framework makes."""
    for pair in Pass(loss).comparisons():
        draw = unmoved(pair.target)
        if pair.op.name not in DISTANCES or not _is_draw(draw) or draw.array is None:
            continue
        behind = [value for value in ancestors(pair.prediction) if value.shape == draw.shape]
        others = [value for value in behind if _is_draw(value)]
        sums = (v for v in behind if v.op and v.op.name == "add" and not v.tracks_gradient)
        mixed = next((v for v in sums if not set(others).isdisjoint(ancestors(v))), None)
        if draw not in behind and mixed and mixed.array is not None:
            finding = _finding(draw.array.size, abs(correlation(mixed.array, draw.array)))
            other = next(value for value in ancestors(mixed) if value in others)
            first, second = sorted((draw, other), key=lambda one: one.op.number if one.op else 0)
            return _at(replace(finding, symptom=pair.op.site.span), first.site, second.site)
    return None


def _is_draw(value: Value) -> bool:
    return value.op is not None and value.op.name in _DRAWS


def explain(history: History, batches: Batches) -> Iterator[Result]:
    """For draws that NumPy makes. Random targets beside plain inputs are only a smoke test."""
    finding, batch = search(batches.training), batches.training[0]
    if finding is None or batch.target is None:
        return
    draw, mixed = (_first(history, batch, array) for array in (batch.target, batch.main))
    parts = [one for one in operands(mixed) if one.numbers.shape == mixed.numbers.shape]
    if any(abs(correlation(ranks(one.numbers), ranks(mixed.numbers))) < 0.99 for one in parts):
        normal = (one for one in parts if abs(one.numbers.std() - 1) < 0.1)
        other = max(normal, key=lambda made: made.order, default=mixed)
        # The two may be of different batches, so their lines say which came later.
        is_later = (
            draw.site.frames[1:] == other.site.frames[1:]
            and draw.site.spans[0].line > other.site.spans[0].line
        )
        first, second = sorted((draw, other), key=lambda made: made.order)
        yield _at(finding, *((other.site, draw.site) if is_later else (first.site, second.site)))


def _first(history: History, batch: Batch, array: Array) -> Made:
    """Where these numbers were made, for the batch or for one of its samples."""
    way = trail(history.given(batch, array))
    return [made for made in way if share_in(made.numbers.ravel(), array.ravel()) > 0.9][-1]


def _at(finding: Finding, first: Site, second: Site) -> Finding:
    cause, callers = line_apart(second, first), second.spans[1:]
    around = nodes_around(cause) if cause else []
    function = next((node for node in around if isinstance(node, Function)), None)
    statement = next((node for node in around if isinstance(node, ast.stmt)), None)
    if function and statement and callers:
        # A helper that draws only when it is given no noise is not at fault, but its caller.
        optional = {name for name, default in parameters_of(function).items() if default}
        if optional & {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}:
            cause = callers[0]
    return placed(finding, cause, first.span, "the other draw")
