"""The history of one axis's size, from where it was set to where it is now."""

from dataclasses import dataclass
from functools import cached_property

from nnvet.analysis.axes import Axis, Descent, Relation, axes_of, descent
from nnvet.analysis.axes.indexing import index_pairs
from nnvet.analysis.lineage import enclosing_calls
from nnvet.analysis.shapes.numbers import Written, written_size
from nnvet.analysis.shapes.places import is_users_op, made_at, place_of, sized_at
from nnvet.model.graph import UNKNOWN, Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.source.text import where

MOST_CHANGES_SHOWN = 6
CREATING = (Kind.CREATE, Kind.LIKE)
_WEIGHTED = (Kind.LINEAR, Kind.CONV, Kind.EMBEDDING, Kind.MATMUL, Kind.EINSUM, Kind.RECURRENT)


@dataclass(frozen=True)
class Link:
    """`op` made `axis` from `source`, which is the chief one of `how.sources`."""

    op: Op
    axis: Axis
    source: Axis
    how: Descent

    def __str__(self) -> str:
        return f"{self.source.size} -> {self.axis.size}"


def is_held(value: Value) -> bool:
    return value.role in (Role.PARAMETER, Role.BUFFER)


class AxisHistory:
    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self.links: list[Link] = []  # newest first
        self.axes = [axis]  # newest first
        sizes, seen = {axis.size}, {axis}
        while (link := _link(self.axes[-1], sizes)) and link.source not in seen:
            self.links.append(link)
            self.axes.append(link.source)
            sizes.add(link.source.size)
            seen.add(link.source)

    @property
    def size(self) -> int:
        return self.axis.size

    @property
    def origin(self) -> Axis:
        return self.axes[-1]

    @cached_property
    def held(self) -> Axis | None:
        """The axis of a parameter or a buffer that the size comes from."""
        return next((axis for axis in self.axes if is_held(axis.value)), None)

    @cached_property
    def layer(self) -> Link | None:
        """The step at which a layer's weight set the size, if the axis holds features."""
        for link in self.links:
            if link.op.kind in _WEIGHTED and self.held and _is_weight(link, self.held):
                return link
        return None

    @cached_property
    def steps(self) -> list[Link]:
        """The links that changed the size, oldest first."""
        return [link for link in reversed(self.links) if link.source.size != link.axis.size]

    @cached_property
    def changes(self) -> list[Link]:
        """`steps`, less each run of them that came back to the size that it started from."""
        lasting: list[Link] = []
        for link in self.steps:
            starts = [earlier.source.size for earlier in lasting]
            if link.axis.size in starts:
                del lasting[starts.index(link.axis.size) :]
            else:
                lasting.append(link)
        return lasting

    @property
    def leads(self) -> bool:
        return any(axis.position == 0 for axis in self.axes)

    @property
    def is_batch(self) -> bool:
        """Whether a loader set the size, or a slice that ran into the end of the data."""
        loaded = any(one.value.role is Role.BATCH and one.position == 0 for one in self.axes)
        cut = any(link.source.position == 0 and _is_remainder(link) for link in self.steps)
        return loaded or (cut and not self.held)

    def story(self) -> list[str]:
        """A phrase for the origin, and one for each change."""
        phrases = list(map(_change_text, self.changes))
        if len(phrases) > MOST_CHANGES_SHOWN:
            phrases[1 : 2 - MOST_CHANGES_SHOWN] = ["..."]
        return [_origin_text(self.held or self.origin), *phrases]


def _is_remainder(link: Link) -> bool:
    if link.op.kind is Kind.SPLIT and len(link.op.outputs) > 2:
        return link.axis.value.shape < link.op.outputs[0].shape
    return bool(stop_past_end(link))


def stop_past_end(link: Link) -> int | None:
    """A slice past the end does not raise: it gives less than was asked for."""
    return slice_past_end(link.op, link.source) if link.op.kind is Kind.INDEX else None


def slice_past_end(op: Op, axis: Axis) -> int | None:
    for part, axes in index_pairs(op.args.get("index", ()), op.inputs[0]):
        stop = part.stop if isinstance(part, slice) and axis in axes else None
        if isinstance(stop, int) and stop > axis.size:
            return stop
    return None


def _is_weight(link: Link, held: Axis) -> bool:
    return link.source.value is held.value or (
        link.op.kind is not Kind.EMBEDDING
        and (link.source.value is link.op.inputs[-1] and len(link.source.value.shape) == 2)
    )


def _link(axis: Axis, later_sizes: set[int]) -> Link | None:
    op, how = axis.value.op, descent(axis)
    # How a library filled a weight says nothing of its size.
    if op is None or (op.kind is Kind.PARAMETER and not op.site.direct):
        return None
    if how.relation in (Relation.NEW, Relation.REPEATED) and (measured := _measured(axis, op)):
        return Link(op, axis, measured, Descent(Relation.KEPT, (measured,), guessed=True))
    if not how.sources:
        return None
    if how.relation is Relation.JOINED:
        return Link(op, axis, max(how.sources, key=lambda part: part.size), how)
    # Data before weights; and after a merge, the factor that a later reshape takes out again.
    source = min(how.sources, key=lambda one: (is_held(one.value), one.size not in later_sizes))
    # A class token's unit axis has no say in the size that it is stretched to.
    stretched = how.relation is Relation.REPEATED and source.size == 1 and is_held(source.value)
    return None if stretched else Link(op, axis, source, how)


def _measured(axis: Axis, op: Op) -> Axis | None:
    """A size passed as a plain number has no lineage, but was most likely read off an input."""
    if op.kind not in (*CREATING, Kind.EXPAND) or axis.size == 1 or written(axis):
        return None
    for call in enclosing_calls(op.call):
        alike = [old for v in call.inputs.values() for old in axes_of(v) if old.size == axis.size]
        if alike:
            return min(alike, key=lambda old: old.position != axis.position)
    return None


def written(axis: Axis) -> Written | None:
    """The number in the user's source that gave `axis` its size."""
    value = axis.value
    op = value.op
    if op is None or is_held(value):
        return written_size(sized_at(value).spans, axis.size)
    if not is_users_op(op):
        return None
    takes_shape = op.site.direct and op.name not in ("unflatten", "eye")
    place = (axis.position, len(value.shape)) if takes_shape else None
    return written_size(op.site.spans, axis.size, place)


def _origin_text(axis: Axis) -> str:
    value, size = axis.value, "None" if axis.size == UNKNOWN else axis.size
    if is_held(value):
        owner = f"{value.owner.type}." if value.owner else ""
        return f"{size} in {owner}{value.name or 'size'} ({where(value.site.span)})"
    if not value.dtype:
        return f"{size} is asked for ({where(value.site.span)})"
    if value.role is Role.BATCH:
        return f"{size} in the batch ({where(value.site.span)})"
    if value.op:
        return f"{size} from {value.op.name} ({where(made_at(value))})"
    return f"{size} when first seen ({where(value.site.span)})"


def _change_text(link: Link) -> str:
    sign = {Relation.MERGED: " x ", Relation.JOINED: " + "}.get(link.how.relation)
    parts = [str(source.size) for source in link.how.sources]
    sum_text = f" = {sign.join(parts)}" if sign and len(parts) <= MOST_CHANGES_SHOWN else ""
    return f"{link.axis.size}{sum_text} after {link.op.name} ({where(place_of(link.op))})"
