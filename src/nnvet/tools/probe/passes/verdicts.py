"""What the findings of the probes of a forward pass have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from nnvet.analysis.distance import finite_numbers, largest
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.places import built_at, layer_around, place_of, same_line
from nnvet.analysis.trees import Array
from nnvet.engine.capture import UnavailableError, UnfaithfulError
from nnvet.model.figures import Heatmap
from nnvet.model.findings import Check, Finding, Label, Severity, Status
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.tools.probe.base import Probe, Result, Watched
from nnvet.tools.probe.passes.choice import Passes
from nnvet.tools.probe.passes.forward import Forward, is_batch_norm, is_mask

MOST_CELLS = 16  # along each side of a picture
_CHOOSING = ("topk", "argmax", "argsort", "sort")
_WEIGHTED = (Kind.LINEAR, Kind.MATMUL, Kind.EINSUM, Kind.CONV, Kind.EMBEDDING)


class ForwardProbe(Probe):
    rank = -1  # a model that cheats, or that mixes its samples, may learn badly for that reason

    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self.passes = watched.listener(Passes)

    @abstractmethod
    def examine(self, forward: Forward, is_meant: bool) -> Sequence[Result]:
        """A finding and its picture, or a check. `is_meant` if the user asserts the intent."""

    def conclude(self) -> Iterator[Result]:
        reasons, passed = [], list[Result]()
        for forward in self.passes.forwards():
            try:
                results = self.examine(forward, self.name in self.watched.intents)
            except (UnavailableError, UnfaithfulError) as error:
                reasons.append(str(error))
                continue
            if isinstance(results[0], Finding):
                yield from results
                return
            passed = passed or list(results)
        if not passed:
            raise UnavailableError(reasons[0] if reasons else "no call of a model was seen")
        yield from passed


def passed(name: str, experiment: str) -> list[Result]:
    return [Check(name, Status.PASSED, experiment)]


def effect(first: Array, second: Array, axis: int | None = None) -> Array:
    """The largest change, relative to the largest output: in all, or at each place on `axis`."""
    if first.shape != second.shape:
        raise UnavailableError("the shape of the output depends on the contents of the input")
    first, second = finite_numbers(first), finite_numbers(second)
    changes = abs(first - second) / (largest(first[abs(first) < 1e4]) or 1)  # a mask's fill aside
    others = tuple(other for other in range(first.ndim) if other != axis)
    return np.asarray(changes.max(others, initial=0))


def share(amount: float) -> str:
    return f"{amount:.0%}" if amount >= 0.1 else f"{100 * amount:.2g}%"


def picture(title: str, rows: Sequence[Array] | Array) -> Heatmap:
    return Heatmap(title, [np.ravel(row)[:MOST_CELLS].tolist() for row in rows[:MOST_CELLS]])


def refuse_if_meant(op: Op) -> None:
    """Some layers let the elements of a batch act on each other by design."""
    if is_batch_norm(op):
        raise UnavailableError("batch normalisation uses the statistics of the whole batch")
    counts = ancestors(*op.inputs, through=_is_whole_numbers)
    makers = [value.op for value in counts if value.op and _is_whole_numbers(value)]
    choices = [one for one in makers if one.name in (*_CHOOSING, "max")]
    if any(map(is_learned, choices + [op] * (op.name in _CHOOSING))):
        raise UnavailableError("tokens compete for the capacity of an expert")


def _is_whole_numbers(value: Value) -> bool:
    return value.array is not None and not (value.is_inexact and (value.array.real % 1).any())


def is_learned(op: Op) -> bool:
    return any(value.op and value.op.kind in _WEIGHTED for value in ancestors(*op.inputs))


def line_of(op: Op, call: Site) -> Span | None:
    """Inside a library's model, that is the user's call of it, or else the line that built it."""
    layer = layer_around(op.call)
    if layer and layer.parent and layer.parent.site.frames != op.site.frames:
        return op.site.span  # the layer has a call of its own, as in a Keras model's `call`
    return place_of(op) or (call.span if call.direct else built_at(op) or call.span)


def found(code: str, message: str, fix: str, op: Op, call: Site, **evidence: object) -> Finding:
    cause = line_of(op, call)
    layer = op.call and op.call.component.path
    labels = [Label(cause, f"{op.name} in {layer}" if layer else op.name)] if cause else []
    mask = _mask_of(op)
    others = {built_at(op): "the layer is built here", mask and mask.site.span: "its mask"}
    labels += [Label(s, text) for s, text in others.items() if s and not same_line(s, cause)]
    evidence = {"op": op.name, "layer": layer or "", **evidence}
    symptom = call.span
    return Finding(code, Severity.ERROR, message, cause, symptom, fix, evidence, tuple(labels))


def _mask_of(op: Op) -> Value | None:
    near = ancestors(*op.inputs, through=lambda v: bool(v.op and v.op.kind is Kind.ELEMENTWISE))
    masks = (v for v in near if v.op and len(v.shape) > 1 and v.array is not None)
    return next((v for v in masks if v.array is not None and is_mask(v.array)), None)
