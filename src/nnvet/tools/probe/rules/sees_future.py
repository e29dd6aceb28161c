"""Alters later positions of a sequence. The outputs at earlier ones must stay as they are."""

from collections.abc import Sequence

import numpy as np

from nnvet.analysis.shapes.places import built_at
from nnvet.analysis.trees import Array, Path
from nnvet.engine.capture import UnavailableError
from nnvet.model.findings import Finding, Proposal
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.source.edits import propose, set_keyword
from nnvet.tools.probe.base import Result
from nnvet.tools.probe.passes import verdicts, walks
from nnvet.tools.probe.passes.forward import Forward, Rows, altered, attends
from nnvet.tools.probe.passes.order import Ordered, ordered_inputs
from nnvet.tools.probe.passes.pads import padded_inputs

NAME = "sees-future"


class SeesFuture(verdicts.ForwardProbe):
    name = NAME
    rank = -2  # it is why a cache disagrees, and lets padding in

    def examine(self, forward: Forward, is_meant: bool) -> Sequence[Result]:
        return examine(forward, is_meant)


def examine(forward: Forward, is_meant: bool) -> Sequence[Result]:
    sequence = next(ordered_inputs(forward, is_meant), None)
    if sequence is None:
        raise UnavailableError("nothing shows that the model is meant to be causal")
    experiment = _Experiment(forward, sequence)
    cuts = experiment.cuts
    # The start of a sequence may be a prefix that is read both ways, so its end is tested.
    tried = list(dict.fromkeys([*cuts[:-4:-1], cuts[len(cuts) // 2]]))
    for cut in tried:
        changes = experiment.changes(cut)
        if changes.max() <= walks.FAINTEST:
            continue
        if cut != cuts[-1] and changes[0] > walks.FAINTEST and cut > 2:
            raise UnavailableError("the model reads a prefix both ways, and the rest in order")
        return [experiment.finding(cut, changes), experiment.picture()]
    words = f"later inputs were altered at {len(tried)} positions, and no earlier output changed"
    return verdicts.passed(NAME, words)


class _Experiment:
    """On the longest sequence of the batch, which comes first in its rows."""

    def __init__(self, forward: Forward, sequence: Ordered) -> None:
        self._forward, self._sequence = forward, sequence
        size, self._length = (forward.inputs[sequence.path].shape[a] for a in sequence.axes)
        padded = next((one for one in padded_inputs(forward) if one.path == sequence.path), None)
        real = padded.real if padded else np.ones((size, self._length), bool)
        scored = real if sequence.scored is None else real & sequence.scored
        order = np.argsort(-scored.sum(1), kind="stable")
        self._rows = Rows(forward, sequence.axes[0], size, order.tolist())
        self._real = real[np.resize(order, self._rows.count)]
        self._plain = self._by_position(self._rows.plain)
        self._scored = scored[order[0], : len(self._plain)]
        last = np.flatnonzero(self._real[0])[-1] - sequence.ahead
        self.cuts = [int(cut) for cut in np.flatnonzero(self._scored) if cut <= last]
        if not self.cuts:
            raise UnavailableError("no output that counts has a later input")

    def _by_position(self, output: Array) -> Array:
        """A model that shifts its input itself has an output less."""
        is_short = output.shape[0] == self._rows.count * (self._length - 1)
        first = self._rows.by_sample(output, self._length - is_short)[0]
        axes = [a for n in (0, 1) for a, size in enumerate(first.shape) if size == self._length - n]
        if not axes:
            raise UnavailableError("the model gives no output for each position")
        is_last = self._sequence.axes[1] == 2 and first.shape[-1] == self._length
        return np.asarray(np.moveaxis(first, -1 if is_last else axes[0], 0))

    def _altered(self, positions: slice) -> dict[Path, Array]:
        where = np.zeros_like(self._real)
        where[0, positions] = self._real[0, positions]
        path, inputs = self._sequence.path, self._rows.inputs
        return inputs | {path: altered(inputs[path], self._sequence.axes, where, self._real)}

    def _reach(self, positions: slice) -> Array:
        moved = self._by_position(self._forward.predict(self._altered(positions)))
        return verdicts.effect(self._plain, moved, axis=0)

    def changes(self, cut: int) -> Array:
        """Of the outputs up to `cut`, when all that they must not see is altered."""
        later = slice(cut + self._sequence.ahead, None)
        return np.asarray((self._reach(later) * self._scored)[: cut + 1])

    def finding(self, cut: int, changes: Array) -> Finding:
        forward, rows, start = self._forward, self._rows, cut + self._sequence.ahead
        first = int(np.argmax(changes > walks.FAINTEST))
        later = forward.traced(self._altered(slice(start, None)))
        own = forward.traced(self._altered(slice(first, min(first + 1, start))))
        kept = np.flatnonzero(self._real[0, :start])
        flat = kept * rows.count if rows.axis else kept
        sizes = {self._length: kept, rows.count * self._length: flat}
        op = walks.leak(rows.trace, later, own, forward.output, sizes)
        verdicts.refuse_if_meant(op)
        message = (
            f"the model sees the future through {op.name}: with its inputs from position {start} "
            f"on altered, {(changes > walks.FAINTEST).sum()} earlier outputs change, by up to "
            f"{verdicts.share(changes.max())}"
        )
        evidence = {"altered_from": start, "first_changed": first, "change": float(changes.max())}
        finding = verdicts.found(NAME, message, _fix(op), op, forward.site, **evidence)
        finding.notes = (f"it is meant to be causal: {self._sequence.sign}",)
        finding.proposals = _proposals(op)
        finding.explains = ("cache-mismatch", "padding-leak")
        return finding

    def picture(self) -> Result:
        places = np.flatnonzero(self._real[0, : len(self._plain)])[-verdicts.MOST_CELLS :]
        reach = np.array([self._reach(slice(at, at + 1))[places] for at in places]).T
        title = "Which inputs (across) reach which outputs (down); above the diagonal is the future"
        return verdicts.picture(title, 1.0 * (reach > walks.FAINTEST))


def _fix(op: Op) -> str:
    if attends(op):
        return "mask each key that lies after its query, before the softmax"
    if op.kind is Kind.CONV:
        return "pad on the left alone, by dilation * (kernel - 1), and not in the layer"
    if op.kind is Kind.RECURRENT:
        return "run the layer forwards alone, along the axis of the positions"
    if op.kind in (Kind.REDUCE, Kind.NORM, Kind.POOL):
        return "take statistics over the features of one position, or over earlier positions alone"
    return "make each position from itself and earlier ones alone"


def _proposals(op: Op) -> tuple[Proposal, ...]:
    layer = op.call.component.type if op.call else ""
    if op.name == "attention" and op.site.direct and len(op.inputs) == 3:
        return propose("make the attention causal", set_keyword(op.site.span, "is_causal", "True"))
    if layer == "Conv1D":
        return propose("pad on the left alone", set_keyword(built_at(op), "padding", '"causal"'))
    if op.kind is Kind.RECURRENT and op.args.get("batch_first") is False:
        return propose("put the batch first", set_keyword(built_at(op), "batch_first", "True"))
    return ()
