"""The steps at which a batch was multiplied."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nnvet.analysis.axes import Axis, Relation, axes_of
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.shapes.history import CREATING, AxisHistory, Link, is_held
from nnvet.analysis.shapes.numbers import written_factor
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind

_COPYING = (Kind.EXPAND, Kind.REPEAT, Kind.STACK)


@dataclass(frozen=True)
class Expansion:
    op: Op
    sources: tuple[Axis, ...]
    after: int
    is_fold: bool = False  # of frames or candidates that each sample had already

    @property
    def before(self) -> int:
        return self.sources[0].size

    @property
    def manner(self) -> tuple[Kind, int]:
        return self.op.kind, self.after // self.before

    @property
    def verb(self) -> str:
        factor = self.after // self.before
        return "doubled" if factor == 2 else f"multiplied by {factor}"

    @property
    def indirectness(self) -> tuple[bool, bool]:
        """Least for plain copies of one tensor, which show best what was meant."""
        return self.op.kind in CREATING, len(set(self.sources)) > 1

    @property
    def is_in_blocks(self) -> bool | None:
        """Whether the copies go a b a b, rather than a a b b. None if the op does not show it."""
        op = self.op
        if op.kind not in (Kind.CONCAT, *_COPYING):
            return False if self.is_fold else None
        given, made = op.inputs[0].shape, op.outputs[0].shape
        if op.kind is Kind.STACK:
            return op.args.get("axis", 0) in (0, -len(made))
        if self.after in made[:2]:
            return op.name != "repeat_interleave"
        # The copies got an axis of their own, which was then merged with the batch.
        return len(given) < len(made) or given[0] != self.before

    def alike_in(self, values: Iterable[Value]) -> Iterator["Expansion"]:
        sizes = (self.before, self.after)
        return (one for one in expansions_of(values) if (one.before, one.after) == sizes)


def unexpanded_sources(*values: Value) -> Iterator[Value]:
    """What went into `values` without having its batch multiplied on the way."""

    def keeps_batch(value: Value) -> bool:
        op = value.op
        if op is None or not op.inputs or op.kind not in (Kind.CONCAT, *_COPYING):
            return True
        return value.shape[:1] == op.inputs[0].shape[:1]

    return ancestors(*values, through=keeps_batch)


def expansions_of(values: Iterable[Value]) -> Iterator[Expansion]:
    for value in dict.fromkeys(values):
        for axis in axes_of(value)[:2]:
            yield from expansions_in(AxisHistory(axis))


def expansions_in(lineage: AxisHistory) -> Iterator[Expansion]:
    """Newest first."""
    if lineage.held:
        return
    for link in reversed(lineage.changes):
        # A sequence model may keep its batch on axis 1.
        second = link.axis.position == 1 and link.op.kind is Kind.REPEAT
        expansion = _as_expansion(link)
        if (lineage.leads or second) and expansion and 0 < expansion.before < expansion.after:
            yield expansion
    yield from filter(None, map(_picked_copies, lineage.axes))
    if lineage.leads and (multiple := _made_as_multiple(lineage.origin)):
        yield multiple


def _picked_copies(axis: Axis) -> Expansion | None:
    """As in `states[beam_order]`, with each row picked several times."""
    op = axis.value.op
    if op is None or op.kind not in (Kind.INDEX, Kind.GATHER) or not op.inputs or axis.position:
        return None
    source = op.inputs[0]
    if not op.site.direct or is_held(source) or source.shape[1:] != axis.value.shape[1:]:
        return None
    is_multiple = (
        source.shape and 1 < source.shape[0] < axis.size and not axis.size % source.shape[0]
    )
    return Expansion(op, (Axis(source, 0),), axis.size) if is_multiple else None


def _made_as_multiple(axis: Axis) -> Expansion | None:
    """As in `randn(len(prompts) * samples, ...)`."""
    op = axis.value.op
    if op is None or op.kind not in CREATING or not op.site.direct or axis.position:
        return None
    factor = written_factor(op.site.spans, len(axis.value.shape))
    if not factor or factor < 2 or axis.size % factor:
        return None
    return Expansion(op, (Axis(Value((axis.size // factor,), ""), 0),), axis.size)


def _as_expansion(link: Link) -> Expansion | None:
    sources, relation = link.how.sources, link.how.relation
    if relation in (Relation.REPEATED, Relation.JOINED):
        equal = len({source.size for source in sources}) == 1
        return Expansion(link.op, sources, link.axis.size) if equal else None
    if relation is Relation.MERGED and len(sources) == 2:
        for copies, batch in (sources, sources[::-1]):
            if op := _copier(AxisHistory(copies)):
                return Expansion(op, (batch,), link.axis.size)
        if link.op.site.direct and link.axis.position == 0 and AxisHistory(sources[0]).leads:
            return Expansion(link.op, sources[:1], link.axis.size, is_fold=True)
    return None


def _copier(lineage: AxisHistory) -> Op | None:
    """The op that made this axis out of copies, if one did."""
    first = lineage.changes[0] if lineage.changes else None
    op = first.op if first and first.source.size == 1 else lineage.origin.value.op
    is_collated = any(axis.value.role is Role.BATCH for axis in lineage.axes)
    return op if op and op.kind in _COPYING and not is_collated else None
