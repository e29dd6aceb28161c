"""Runs a sequence alone, and padded as in its batch. Its real outputs must agree."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.trees import Array, Path
from nnvet.engine.capture import UnavailableError
from nnvet.model.changes import ReplaceOp
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.tools.probe.base import Result
from nnvet.tools.probe.passes import pads, verdicts, walks
from nnvet.tools.probe.passes.forward import Forward, Rows, attends, is_count, is_mask, is_random
from nnvet.tools.probe.passes.pads import Padded

NAME = "padding-leak"
# These count a position even if it holds zeros.
_COUNTING = (Kind.ALONG, Kind.ATTENTION, Kind.RECURRENT)


class PaddingLeak(verdicts.ForwardProbe):
    name = NAME

    def examine(self, forward: Forward, is_meant: bool) -> Sequence[Result]:
        return examine(forward, is_meant)


def examine(forward: Forward, is_meant: bool) -> Sequence[Result]:
    sequences = pads.padded_inputs(forward)
    if not sequences:
        raise UnavailableError("no padded input was seen")
    results: Sequence[Result] = ()
    for padded in sequences:
        signs = (_sign(forward, one, one is padded) for one in (padded, *sequences))
        sign = "that is asserted" if is_meant else next(filter(None, signs), "")
        if not sign and not _has_many_widths(forward, padded):
            continue
        results = _Experiment(forward, padded, sequences).results()
        if isinstance(finding := results[0], Finding):
            _qualify(finding, sign, _blank_mask(forward, padded))
            break
    if not results:
        raise UnavailableError("every batch is padded to one length, and nothing masks the padding")
    return results


def _sign(forward: Forward, padded: Padded, is_own: bool) -> str:
    if padded.sign:
        return f"the model is given {padded.sign}"
    if is_own and pads.is_ignored(forward, padded):
        return "its labels are ignored"
    outside = (op for op in forward.script if op.call is None)
    if is_own and any(
        pads.looks_for_fill(op, forward.inputs[padded.path], padded) for op in outside
    ):
        return "the script makes a mask of it"
    if pads.is_masked(forward, padded):
        return "the model makes a mask of it"
    is_blank = _blank_path(forward, padded) or _blank_mask(forward, padded)
    return "the model has a mask, though one that hides nothing" if is_blank else ""


def _has_many_widths(forward: Forward, padded: Padded) -> bool:
    arrays = (batch.inputs[padded.path] for batch in forward.history if padded.path in batch.inputs)
    return len({array.shape[padded.axes[1] :][:1] for array in arrays}) > 1


def _blank_path(forward: Forward, padded: Padded) -> Path | None:
    arrays = ((p, a) for p, a in forward.inputs.items() if a.shape == padded.real.shape)
    return next((path for path, array in arrays if (array == 1).all()), None)


def _blank_mask(forward: Forward, padded: Padded) -> Op | None:
    """The user's op that made a mask which hides nothing: in the model, or for the first batch."""
    if path := _blank_path(forward, padded):
        first = forward.history[0].inputs.get(path) if forward.history else None
        made = (op for op in forward.script if op.outputs and op.site.direct)
        return next((op for op in made if _holds(op.outputs[0], first)), None)
    given = forward.inputs[padded.path]
    tests = (op for op in forward.trace.ops.values() if op.inputs and op.outputs and op.site.frames)
    found = [
        (op, mask.all() or not mask.any())
        for op in tests
        if (mask := op.outputs[0].array) is not None and mask.dtype == bool
        if _holds(op.inputs[0], given)
    ]
    return found[0][0] if found and all(is_blank for _, is_blank in found) else None


def _holds(value: Value, array: Array | None) -> bool:
    return value.array is not None and array is not None and np.array_equal(value.array, array)


def _qualify(finding: Finding, sign: str, mask: Op | None) -> None:
    if not sign:
        finding.severity = Severity.NOTE
    without = "nothing masks it, and batches are padded to several lengths"
    finding.notes = (f"padding is meant not to count: {sign}" if sign else without,)
    if mask and mask.site.span:
        finding.cause, finding.fix = (
            mask.site.span,
            "make the mask false where the input is padding",
        )
        finding.labels += (Label(mask.site.span, "this mask hides nothing"),)


class _Experiment:
    """On the sample with the most padding, which comes first in its rows."""

    def __init__(self, forward: Forward, padded: Padded, sequences: Sequence[Padded]) -> None:
        self._forward, self._padded = forward, padded
        # Arrays of one width are cut together, since nothing says which belong to which.
        self._peers = [one for one in sequences if one.width == padded.width]
        lengths = np.max([one.lengths for one in self._peers], axis=0)
        # A very short sequence may be too short for a convolution, or hide a wrong average.
        usable = np.flatnonzero(lengths >= min(4, np.median(lengths)))
        self._row = int(usable[lengths[usable].argmin()])
        self._length, self._longest = int(lengths[self._row]), int(lengths.argmax())
        if self._length == padded.width or any(one.side != padded.side for one in self._peers):
            raise UnavailableError("no sample is padded in all of its inputs")
        self._size = len(lengths)
        # A model may want the longest first. It is kept, since the width may be taken from it.
        self._rows = Rows(forward, padded.axes[0], self._size, self._order())

    def _order(self) -> list[int]:
        return [self._longest, *[self._row] * max(self._size, 16)]

    def results(self) -> Sequence[Result]:
        forward, width = self._forward, self._padded.width
        padded = self._rows.by_sample(self._rows.plain, width)[-1]
        try:
            inputs = self._unpadded()
            alone = self._rows.by_sample(forward.predict(inputs), self._length)[-1]
            if not walks.fits(alone, padded):
                raise UnavailableError("the outputs with and without padding do not compare")
            padded = walks.block(padded, alone, self._padded.side)
            change = float(verdicts.effect(alone, padded))
            if change > walks.FAINTEST and is_random(self._rows.trace):
                raise UnavailableError("the model draws random numbers")
        except UnavailableError:
            return self._by_contents()
        how = f"alone and padded from {self._length} to {width} positions"
        op = self._parting(inputs, change) if change > walks.FAINTEST else None
        if op is None:
            return verdicts.passed(NAME, f"a sample gives the same outputs {how}")
        return self._found(op, f"a sample's outputs {how}", alone, padded)

    def _unpadded(self) -> dict[Path, Array]:
        forward, padded, length = self._forward, self._padded, self._length
        inputs, peers = self._rows.of([self._row]), {one.path: one for one in self._peers}
        real = np.arange(length) + (0 if padded.side == "start" else padded.width - length)
        for path, array in inputs.items():
            axes = [a for a, size in enumerate(array.shape) if size == padded.width]
            if path in peers:
                axes = [peers[path].axes[1]]
            elif axes and array.ndim > 1 and path in forward.contents:
                raise UnavailableError("another input is as long, and is not padded")
            elif not (is_mask(array) or is_count(array)):
                axes = [axis for axis in axes if axis == padded.axes[1]]
            for axis in axes:
                inputs[path] = inputs[path].take(real, axis)
        return inputs

    def _parting(self, unpadded: dict[Path, Array], change: float) -> Op | None:
        forward = self._forward
        whole = walks.Whole(self._rows.trace, forward.contents)
        if not whole.is_exact and change < whole.rounding:
            return None
        part = forward.traced(unpadded)
        op = whole.parting(part, forward.contents, part.outputs[forward.output], self._padded.side)
        # Two runs of one shape are the surer guide, if what the padding holds gets in.
        with suppress(UnavailableError):
            return leak[0] if op and (leak := self._leak()) else op
        return op

    def _by_contents(self) -> Sequence[Result]:
        """For a model that takes one length alone, or whose draws would move."""
        if (leak := self._leak()) is None:
            return verdicts.passed(
                NAME, "what the padding holds was altered, and no output changed"
            )
        op, before, after = leak
        entry = self._entry().array
        is_zero = entry is not None and not entry[self._places(entry, real=False)].any()
        is_pooled = op.kind in (Kind.REDUCE, Kind.INDEX) and not is_zero
        if op.kind not in _COUNTING and not is_pooled:
            raise UnavailableError("the model takes one length alone, so its padding is a constant")
        return self._found(op, "with its padding altered, a sample's outputs", before, after)

    def _entry(self) -> Value:
        """The first features of each position. To alter the symbols would alter a mask too."""
        trace, count = self._rows.trace, self._rows.count
        reached = walks.descendants(trace, [trace.inputs[self._padded.path]])
        behind = reached.intersection(ancestors(trace.outputs[self._forward.output]))
        for op in trace.ops.values():
            for value in op.outputs[:1] if op.kind not in (Kind.CAST, Kind.COPY) else ():
                is_shaped = len(value.shape) == 3 and {count, self._padded.width} < {
                    *value.shape,
                    0,
                }
                if value in behind and value.is_float and is_shaped and _is_features(value):
                    return value
        raise UnavailableError("the model has no features for each position")

    def _places(self, array: Array, real: bool) -> Array:
        """The last sample's real positions, or its padding, in an array of features."""
        sample = array.shape.index(self._rows.count)
        position = next(a for a in range(3) if a != sample and array.shape[a] == self._padded.width)
        where = np.zeros(array.shape, bool)
        np.moveaxis(where, (sample, position), (0, 1))[-1, self._padded.real[self._row] == real] = 1
        return where

    def _leak(self) -> tuple[Op, Array, Array] | None:
        forward, rows, width = self._forward, self._rows, self._padded.width
        entry, real = self._entry(), np.flatnonzero(self._padded.real[self._row])
        assert entry.array is not None
        key = next(key for key, op in rows.trace.ops.items() if op is entry.op)
        noise = np.random.default_rng(0).normal(size=entry.shape) * entry.array.std()
        shifts = [noise * self._places(entry.array, real) for real in (False, True)]
        edit = ReplaceOp((key,), shift=shifts[0])
        altered = forward.traced(rows.inputs, edit)
        outputs = []
        for trace in (rows.trace, altered):
            output = rows.by_sample(np.asarray(trace.outputs[forward.output].array), width)[-1]
            is_positional = width in output.shape and (output.ndim > 1 or self._scores_positions())
            outputs.append(
                output.take(real, output.shape.index(width)) if is_positional else output
            )
        if verdicts.effect(*outputs[:2]) <= walks.FAINTEST:
            return None
        own = forward.traced(rows.inputs, replace(edit, shift=shifts[1]))
        op = walks.leak(rows.trace, altered, own, forward.output, {width: real})
        return op, outputs[0], outputs[1]

    def _scores_positions(self) -> bool:
        target = self._forward.batch.target if self._forward.batch else None
        return target is None or target.size != self._size

    def _found(self, op: Op, what: str, first: Array, second: Array) -> Sequence[Result]:
        verdicts.refuse_if_meant(op)
        change = float(verdicts.effect(first, second))
        message = (
            f"padding changes the answer through {op.name}: "
            f"{what} differ by up to {verdicts.share(change)}"
        )
        evidence = {"length": self._length, "width": self._padded.width, "change": change}
        finding = verdicts.found(NAME, message, _fix(op), op, self._forward.site, **evidence)
        title = "Which outputs (across) of which real positions (down) the padding reaches"
        return [finding, verdicts.picture(title, np.atleast_2d(abs(first - second)))]


def _is_features(value: Value) -> bool:
    return value.array is not None and not is_mask(value.array)


def _fix(op: Op) -> str:
    if attends(op):
        return "mask the padded keys before the softmax; check which value of the mask means hidden"
    if op.kind is Kind.RECURRENT:
        return "give the layer the lengths or the mask, as by pack_padded_sequence"
    if op.kind in (Kind.REDUCE, Kind.NORM, Kind.POOL) or op.name == "div":
        return "leave the padded positions out, and divide by the number of real ones"
    if op.kind is Kind.CONV:
        return "set the padded positions to zero before each convolution"
    return "count positions from the real ones, by the mask or the lengths, and not from the edge"
