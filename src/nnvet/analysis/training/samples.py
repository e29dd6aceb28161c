"""Follows the samples of a batch through a pass.

Nothing says which axis is the batch, so axis 0 of all data is followed as a guess. A guess counts
only if it ends up lined up with the samples of a target.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

from nnvet.analysis.axes import Axis, Relation, chosen_axes, descent, onward
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.training.comparisons import Pass
from nnvet.model.graph import Foreign, Op, Role, Value
from nnvet.model.kinds import Kind

MOST_TRACKS = 8  # each costs a walk of the pass, and more only repeat these
_SHUFFLES = ("randint", "randperm", "multinomial", "permutation", "choice", "shuffle")
_SPREADING = ("softmax", "log_softmax", "normalize", "cumsum")
_POOLING = ("mean", "sum", "norm", "std", "var")
_ALIKE = (Kind.ELEMENTWISE, Kind.COPY, Kind.CAST, Kind.DROPOUT)


@dataclass(frozen=True)
class Track:
    """Element `i` of the flattened value belongs to sample `i // stride % count`."""

    count: int
    stride: int  # 0 where all samples were pooled into each element
    is_batch: bool = False  # known to be, from how it was drawn or used
    reshape: Op | None = None  # took the samples off their axis, and made another of that size
    repeat: Op | None = None  # copied the samples along their own axis
    fault: Op | None = None  # mixed the samples
    mistaken: int = 0  # the size of the axis that `fault` took for the batch, if it may be right

    def axis_in(self, value: Value) -> int | None:
        """The one axis along which the sample changes."""
        spanned = self.axes_in(value)
        if len(spanned) != 1:
            return None
        step = _stride(value, spanned[0])
        fits = step * value.shape[spanned[0]] % (self.stride * self.count) == 0
        return spanned[0] if fits and self.stride % step == 0 else None

    def axes_in(self, value: Value) -> list[int]:
        return [
            axis
            for axis, size in enumerate(value.shape)
            if size > 1 and self.stride < _stride(value, axis) * size
            if _stride(value, axis) < self.stride * self.count
        ]

    def has_own_axis(self, value: Value) -> bool:
        axis = self.axis_in(value)
        return axis is not None and value.shape[axis] == self.count

    def rounds_in(self, value: Value) -> int:
        """How many times the samples come round; 1 if they lead."""
        return prod(value.shape) // (self.stride * self.count)


class Samples:
    def __init__(self, walk: Pass) -> None:
        self._learned = walk.learned
        self._tracks: dict[Value, list[Track]] = {}
        for op in walk.ops:
            for output in op.outputs:
                if all(size > 0 for size in output.shape):
                    self._tracks[output] = self._after(op, output)

    def of(self, value: Value) -> list[Track]:
        if self._tracks.get(value) or value in self._learned or value.role is Role.BUFFER:
            return self._tracks.get(value, [])
        if not value.shape or value.shape[0] < 2 or min(value.shape) < 1:
            return []
        return [Track(value.shape[0], _stride(value, 0), _is_drawn(value))]

    def _after(self, op: Op, output: Value) -> list[Track]:
        if op.kind in (Kind.CREATE, Kind.LIKE, Kind.OPAQUE) or _is_drawn(output):
            return []
        tracks = [
            after
            for source in dict.fromkeys(op.inputs)
            for track in self.of(source)
            for after in self._through(op, source, track, output)
        ]
        pooled = {track.count: track for track in tracks if not track.stride}
        spread = [track for track in tracks if track.stride]
        if op.kind in (Kind.MATMUL, Kind.EINSUM) and _pairs_samples(spread, output):
            return []
        spread += [
            replace(track, fault=pool.fault, mistaken=pool.mistaken)
            for track in spread
            if (pool := pooled.get(track.count)) and not track.fault
            if track.is_batch or pool.mistaken
        ]
        if self._adds_positions(op, output):
            spread = [replace(t, is_batch=t.is_batch or t.axis_in(output) == 0) for t in spread]
        best = sorted(spread or pooled.values(), key=lambda track: track.is_batch)
        distinct = {(track.count, track.stride, track.fault is None): track for track in best}
        return list(distinct.values())[:MOST_TRACKS]

    def _adds_positions(self, op: Op, output: Value) -> bool:
        """A table with a row for each place on axis 1 shows that axis 0 is not the sequence."""
        shapes = (output.shape[1:], (1, *output.shape[1:]))
        is_sum = op.name == "add" and len(output.shape) == 3 and output.shape[1] > 1
        return is_sum and any(value.shape in shapes for value in op.inputs)

    def _through(self, op: Op, source: Value, track: Track, output: Value) -> Iterator[Track]:
        if not track.stride or (op.kind in _ALIKE and source.shape == output.shape):
            yield track
        elif op.kind is Kind.RESHAPE:
            yield from self._reshaped(op, source, track, output) if source is op.inputs[0] else ()
        elif op.kind in (Kind.REDUCE, Kind.INDEX) and _is_dropped(op, source, track):
            yield from self._pooled(op, source, track, output)
        elif _sums_alone(op, source, track) and self._is_model(op) and not track.fault:
            yield replace(track, stride=0, fault=op, mistaken=source.shape[1])
        else:
            if _works_along(op, source) in track.axes_in(source) and not track.fault:
                if op.kind is Kind.ALONG and (op.name not in _SPREADING or not self._is_model(op)):
                    return
                track = _mixed(op, source, track)
            yield from _moved(op, source, track, output)

    def _is_model(self, op: Op) -> bool:
        return op.call is not None or op.inputs[0] in self._learned

    def _reshaped(self, op: Op, source: Value, track: Track, output: Value) -> Iterator[Track]:
        if track.has_own_axis(output):
            yield replace(track, reshape=None)
            return
        spanned = {Axis(source, axis) for axis in track.axes_in(source)}
        impostors = [
            axis
            for axis, size in enumerate(output.shape)
            if size == track.count and not spanned.isdisjoint(descent(Axis(output, axis)).sources)
        ]
        if not impostors or track.fault or not (track.is_batch or self._is_model(op)):
            yield track
            return
        yield replace(track, reshape=op)
        # If the reshape suits the other rows that were joined to these, the copying was wrong.
        fits_others = any(other.has_own_axis(output) for other in self.of(source))
        fault = track.repeat if track.repeat and fits_others else op
        yield from (replace(track, stride=_stride(output, axis), fault=fault) for axis in impostors)

    def _pooled(self, op: Op, source: Value, track: Track, output: Value) -> Iterator[Track]:
        if not (track.has_own_axis(source) and self._is_model(op)):
            return
        if op.kind is Kind.REDUCE and op.name in _POOLING and op.call and op.site.direct:
            if track.is_batch:
                yield replace(track, stride=0, fault=track.fault or op)
            elif len(source.shape) > 2 and _chosen(op, source) == [0] and not track.fault:
                yield replace(track, stride=0, fault=op, mistaken=source.shape[1])
        if track.is_batch and len(source.shape) > 2 and output.shape[:1] == (track.count,):
            # Another axis is as long as the batch, and has taken its place.
            yield replace(track, stride=_stride(output, 0), fault=track.fault or op)


def _chosen(op: Op, source: Value) -> list[int]:
    return chosen_axes(op.args.get("axis"), len(source.shape))


def _stride(value: Value, axis: int) -> int:
    return prod(value.shape[axis + 1 :])


def _is_drawn(value: Value) -> bool:
    """Whether axis 0 holds samples that were picked at random, or collated."""
    op = value.op
    if op is None or not op.inputs or value.tracks_gradient:
        return False
    if op.kind is Kind.STACK and op.args.get("axis") == 0:
        return value.role is Role.BATCH or all(map(_is_window, op.inputs))
    if op.kind is not Kind.INDEX or op.inputs[0].role is Role.BUFFER:
        return False
    rows = op.args["index"][0] if op.args.get("index") else None
    if not isinstance(rows, Value | Foreign) or rows.shape != value.shape[:1]:
        return False
    if isinstance(rows, Foreign):
        return "int" in rows.dtype
    makers = (one.op for one in ancestors(rows, through=lambda one: not one.is_float))
    return any(maker and maker.name in _SHUFFLES for maker in makers)


def _is_window(value: Value) -> bool:
    """Whether it is a stretch of one long sequence, as a text's are."""
    op = value.op
    if op is None or op.kind is not Kind.INDEX or not op.inputs:
        return False
    whole = op.inputs[0].shape
    return len(value.shape) == len(whole) and value.shape[:1] < whole[:1]


def _pairs_samples(tracks: list[Track], output: Value) -> bool:
    """A score for each pair of samples is made on purpose, as for a contrastive loss."""
    sound = {(t.count, t.axis_in(output)) for t in tracks if not t.fault}
    return len({count for count, _ in sound}) < len(sound)


def _is_dropped(op: Op, source: Value, track: Track) -> bool:
    axis = track.axis_in(source)
    return source is op.inputs[0] and axis is not None and not onward(Axis(source, axis), op)


def _sums_alone(op: Op, source: Value, track: Track) -> bool:
    """Whether an einsum gives the samples a letter that no other term has, and so adds them up."""
    if op.kind is not Kind.EINSUM or len(source.shape) < 2 or track.axis_in(source) != 0:
        return False
    equation = op.args.get("equation", "").replace(" ", "")
    terms = equation.partition("->")[0].split(",")
    letters = (term[:1] for term, one in zip(terms, op.inputs, strict=False) if one is source)
    return "->" in equation and len(terms) > 1 and equation.count(next(letters, "")) == 1


def _works_along(op: Op, source: Value) -> int | None:
    """The axis along which `op` lets elements act on each other and stay where they are."""
    rank = len(source.shape)
    if op.kind is Kind.ALONG:
        axes = chosen_axes(op.args.get("axis", -1), rank)
        return axes[0] if axes else None
    if source is not op.inputs[0] or rank < 2:
        return None
    if op.kind is Kind.RECURRENT and "batch_first" in op.args:
        return int(bool(op.args["batch_first"]) and rank == 3)
    return 0 if op.name == "multi_head_attention" else None


def _mixed(op: Op, source: Value, track: Track) -> Track:
    if track.reshape or track.is_batch:
        return replace(track, fault=track.reshape or op)
    others = (size for axis, size in enumerate(source.shape) if axis not in track.axes_in(source))
    sizes = list(others)[: None if op.name in ("softmax", "log_softmax", "normalize") else -1]
    return replace(track, fault=op, mistaken=next((size for size in sizes if size > 1), 1))


def _moved(op: Op, source: Value, track: Track, output: Value) -> Iterator[Track]:
    axis = track.axis_in(source)
    if axis is None:
        if source.shape == output.shape and op.kind is not Kind.TRANSPOSE:
            yield track
        return
    within = track.stride // _stride(source, axis)
    for new, how in onward(Axis(source, axis), op, output):
        # An op that the record knows nothing of, such as a recurrent cell, keeps its batch first.
        is_sure = not how.guessed or (op.kind is Kind.OTHER and axis == new.position == 0)
        if not is_sure:
            continue
        stride = within * _stride(output, new.position)
        growth = new.size // source.shape[axis]
        if how.relation is Relation.KEPT:
            yield replace(track, stride=stride)
        elif op.name == "tile":
            yield replace(track, stride=stride, repeat=op)
        elif op.name == "repeat_interleave":
            yield replace(track, stride=stride * growth, repeat=op)
        elif how.relation is Relation.JOINED and all(v.shape == source.shape for v in op.inputs):
            yield replace(track, stride=stride)
