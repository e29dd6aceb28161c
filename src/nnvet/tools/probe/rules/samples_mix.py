"""Alters and moves the other samples or graphs of a batch. One's own outputs must stay."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.trees import Array, Arrays, Path
from nnvet.engine.capture import UnavailableError
from nnvet.engine.trace import Trace
from nnvet.model.findings import Finding
from nnvet.model.graph import Op, Shape
from nnvet.model.kinds import Kind
from nnvet.tools.probe.base import Result
from nnvet.tools.probe.passes import verdicts, walks
from nnvet.tools.probe.passes.forward import (
    Forward,
    Rows,
    altered,
    is_batch_norm,
    is_mask,
    is_random,
)

NAME = "samples-mix"
_CUTTING = (Kind.INDEX, Kind.SPLIT)


class SamplesMix(verdicts.ForwardProbe):
    name = NAME
    rank = -3  # it may be why a model seems to see the future

    def examine(self, forward: Forward, is_meant: bool) -> Sequence[Result]:
        return examine(forward, is_meant)


@dataclass
class _Members:
    """The samples or graphs of a batch."""

    forward: Forward
    noun: str
    inputs: dict[Path, Array]
    plain: Array
    owners: Mapping[Path, tuple[int, Array]]  # for each input: an axis, and whose each place is
    part: Callable[[Array, int], Array]  # of an output, that is one member's
    sizes: Callable[[int], dict[int, Array]]  # one member's places on an axis of each size
    count: int

    def altered(self, chosen: Callable[[Array], Array], paths: Sequence[Path] = ()) -> Arrays:
        owners = {path: self.owners[path] for path in paths or self.owners}
        new = {p: altered(self.inputs[p], [axis], chosen(o)) for p, (axis, o) in owners.items()}
        return self.inputs | new

    def change(self, member: int, inputs: Arrays) -> float:
        moved = self.forward.predict(inputs)
        return float(verdicts.effect(self.part(self.plain, member), self.part(moved, member)))

    def reach(self, member: int, paths: Sequence[Path] = ()) -> float:
        return self.change(member, self.altered(lambda owner: owner != member, paths))


def examine(forward: Forward, is_meant: bool) -> Sequence[Result]:
    if not (forward.is_model and forward.contents):
        raise UnavailableError("no model was given a batch")
    if graphs := _graphs(forward):
        return _apart(graphs, is_meant) or _passed(graphs)
    axes = _batch_axes(forward, is_meant)
    first = next(iter(forward.contents.values()))
    rows = [Rows(forward, axis, first.shape[axis], range(first.shape[axis])) for axis in axes]
    samples = [_samples(one) for one in rows]
    # Where the targets leave open which axis is the batch, it is enough that one of them could be.
    for one, members in zip(rows, samples, strict=True):
        if len(axes) > 1 and _mixed_member(members) is None:
            return _in_any_order(one, members) or _passed(members)
    is_sure = is_meant or not _may_be_one(first) or "keras" in forward.subject.packages
    results = _apart(samples[0], is_meant, is_sure)
    return results or (is_sure and _in_any_order(rows[0], samples[0])) or _passed(samples[0])


def _passed(members: _Members) -> Sequence[Result]:
    words = f"the other {members.noun}s of a batch were altered, and one's own outputs stayed"
    return verdicts.passed(NAME, words)


def _batch_axes(forward: Forward, is_meant: bool) -> list[int]:
    """The rows of an array may also be the members of one set, which act on each other."""
    first = next(iter(forward.contents.values()))
    if is_meant:
        return [0]
    target = _own_target(forward)
    if "keras" in forward.subject.packages:
        return [0]
    sizes = first.shape[: 1 if _may_be_one(first) else 2]
    is_flat = len(target) not in sizes  # a target for each position may have been flattened
    fits = [size in target.shape[:2] or (is_flat and not target.size % size) for size in sizes]
    axes = np.flatnonzero(fits).tolist()
    if not axes or len(first) == 1 or (len(sizes) == 1 and not _is_drawn(forward, first.shape)):
        raise UnavailableError("nothing shows that the rows are samples, and not parts of one")
    size = first.shape[axes[0]]
    for other in forward.inputs.values():
        is_adjacency = other.shape[:2] == (size, size) != first.shape[:2]
        if is_adjacency or (size not in other.shape[:2] and not is_mask(other)):
            raise UnavailableError("an input links the rows, so they may be the parts of one graph")
    return axes[:1] if target.size == len(first) else axes


def _may_be_one(array: Array) -> bool:
    """Whether its rows could also be the positions or the points of a single sample."""
    rank = array.ndim - (array.dtype.kind == "f")
    return rank < 2 or (rank == 2 and array.shape[1] == 1)


def _own_target(forward: Forward) -> Array:
    """A discriminator's target and a contrastive loss's stay the same, whatever the inputs."""
    target = forward.batch.target if forward.batch else None
    alike = [one for one in forward.history if one.size == forward.history[0].size]
    targets = {one.target.tobytes() for one in alike if one.target is not None}
    inputs = {one.main.tobytes() for one in alike if one.target is not None}
    if target is None or (len(targets) == 1 and len(inputs) > 1):
        raise UnavailableError("no sample has a target of its own, so samples may be meant to mix")
    return target


def _is_drawn(forward: Forward, shape: Shape) -> bool:
    """Whether the rows are collated or cut from a data set, or come back in other company."""
    for op in forward.script:
        is_cut = op.kind in _CUTTING and op.inputs and op.inputs[0].shape > shape
        if (is_cut or op.kind is Kind.STACK) and not op.call and op.outputs[0].shape == shape:
            return True
    inputs = (batch.main for batch in forward.history)
    sets = [frozenset(row.tobytes() for row in a) for a in inputs if a.dtype.kind == "f"]
    companies: dict[bytes, frozenset[bytes]] = {}
    return any(companies.setdefault(row, rows) != rows for rows in sets for row in rows)


def _samples(rows: Rows) -> _Members:
    forward, count = rows.forward, rows.count
    first = next(iter(forward.contents.values()))
    length = first.shape[1 - rows.axis] if first.ndim > 1 else 0
    if rows.plain.shape.count(count) > 1 and count != first.shape[rows.axis]:
        raise UnavailableError("the model gives a score for each pair of samples")
    # Lengths and labels have one number for a sample. To alter them could make it invalid.
    paths = [p for p, a in forward.contents.items() if a.ndim > 1 or a is first]
    paths = [p for p in paths if rows.inputs[p].shape[rows.axis :][:1] == (count,)]
    owners = dict.fromkeys(paths, (rows.axis, np.arange(count)))

    def part(output: Array, member: int) -> Array:
        is_short = len(output) == count * (length - 1)
        return np.asarray(rows.by_sample(output, length - is_short)[member])

    def sizes(member: int) -> dict[int, Array]:
        return {count: np.array([member])}

    return _Members(forward, "sample", rows.inputs, rows.plain, owners, part, sizes, count)


def _graphs(forward: Forward) -> _Members | None:
    """Graphs that are packed into one, with a vector that says whose each node is."""
    for path, array in forward.inputs.items():
        if array.ndim != 1 or array.dtype.kind not in "iu" or array.min() < 0:
            continue
        is_sorted = array[0] == 0 and set(np.diff(array)) == {0, 1}
        is_sizes = any(len(one) == array.sum() > len(array) for one in forward.contents.values())
        if not (is_sorted or is_sizes):
            continue
        graph = array if is_sorted else np.repeat(np.arange(len(array)), array)
        nodes = {p: a for p, a in forward.contents.items() if len(a) == len(graph) and p != path}
        if nodes and graph[-1] and (members := _graph_members(forward, graph, nodes)):
            return members
    return None


def _graph_members(forward: Forward, graph: Array, nodes: Arrays) -> _Members | None:
    plain, count = forward.predict({}), int(graph[-1]) + 1
    has_edges = any(a.dtype.kind in "iu" and 2 in a.shape[:2] for a in forward.inputs.values())
    # Sorted labels look like such a vector too.
    if len(plain) != count and not (len(plain) == len(graph) and (has_edges or _moves(forward))):
        return None

    def part(output: Array, member: int) -> Array:
        return np.asarray(output[graph == member] if len(output) == len(graph) else output[member])

    def sizes(member: int) -> dict[int, Array]:
        return {len(graph): np.flatnonzero(graph == member)}

    owners = dict.fromkeys(nodes, (0, graph))
    return _Members(forward, "graph", forward.inputs, plain, owners, part, sizes, count)


def _moves(forward: Forward) -> bool:
    """Whether the number of rows differs from batch to batch, as that of nodes does."""
    return len({batch.size for batch in forward.history}) > 2


def _mixed_member(members: _Members) -> int | None:
    ends = (0, members.count - 1)
    return next((member for member in ends if members.reach(member) > walks.FAINTEST), None)


def _apart(members: _Members, is_meant: bool, is_sure: bool = True) -> Sequence[Result]:
    forward, member = members.forward, _mixed_member(members)
    if member is None:
        return ()
    is_shared = (members.reach(member, [path]) <= walks.FAINTEST for path in members.owners)
    if members.noun == "sample" and not is_meant and len(members.owners) > 1 and any(is_shared):
        raise UnavailableError("one input may be a context that all samples share")
    plain = forward.traced(members.inputs)
    others = forward.traced(members.altered(lambda owner: owner != member))
    own = forward.traced(members.altered(lambda owner: owner == member))
    op = walks.leak(plain, others, own, forward.output, members.sizes(member))
    if not is_sure and op.kind not in (Kind.REDUCE, Kind.NORM):
        raise UnavailableError("the rows may be the positions of one sequence")
    if members.noun == "graph":
        op = _crossing_edges(op, next(iter(members.owners.values()))[1]) or op
    if not is_meant and (members.noun == "sample" or is_batch_norm(op)):
        verdicts.refuse_if_meant(op)
    if not (is_meant or members.noun == "graph" or forward.is_evaluated) and _normalises(op, plain):
        raise UnavailableError("the model normalises by the statistics of its training batch")
    change = members.reach(member)
    message = (
        f"{members.noun}s mix through {op.name}: with the other {members.count - 1} of its batch "
        f"altered, a {members.noun}'s outputs change by up to {verdicts.share(change)}"
    )
    shown = range(min(members.count, 6))
    moved = [forward.predict(members.altered(partial(np.equal, n))) for n in shown]
    reach = [
        [verdicts.effect(members.part(members.plain, row), members.part(one, row)) for one in moved]
        for row in shown
    ]
    title = f"Which {members.noun}s' inputs (across) reach which one's outputs (down)"
    picture = verdicts.picture(title, 1.0 * (np.array(reach) > walks.FAINTEST))
    return [_found(members, op, message, change), picture]


def _found(members: _Members, op: Op, message: str, change: float) -> Finding:
    fix = "work along the axis of the features or the positions, and not along that of the batch"
    if members.noun == "graph":
        fix = "give this step the vector that says which graph each node belongs to"
    finding = verdicts.found(NAME, message, fix, op, members.forward.site, change=change)
    finding.explains = ("sees-future", "padding-leak", "cache-mismatch")
    return finding


def _crossing_edges(op: Op, graph: Array) -> Op | None:
    """The first op that made the edges which `op` follows, if some join two graphs."""
    first = None
    for value in ancestors(*op.inputs):
        edges = value.array if "int" in value.dtype and len(value.shape) == 2 else None
        if value.op and edges is not None and 2 in edges.shape and edges.size:
            ends = edges if len(edges) == 2 else edges.T
            if ends.min() >= 0 and ends.max() < len(graph) and np.not_equal(*graph[ends]).any():
                first = min(first or value.op, value.op, key=lambda one: one.number)
    return first


def _normalises(op: Op, trace: Trace) -> bool:
    """Whether it takes a statistic of each learned feature, as batch normalisation by hand does."""
    centres = any(one.name == "sub" and op.inputs[0] in one.inputs for one in trace.ops.values())
    is_spread = op.name in ("var", "std")
    return (centres or is_spread) and op.kind is Kind.REDUCE and verdicts.is_learned(op)


def _in_any_order(rows: Rows, members: _Members) -> Sequence[Result]:
    """A sample may also be told its place in the batch, as by positions added on the wrong axis."""
    forward, count = rows.forward, rows.count
    if rows.is_fixed:  # a model with one batch size may keep a state for each row
        return ()
    order = np.resize(np.arange(rows.size), count)
    inputs = rows.of(np.roll(order, 1).tolist())
    try:
        before, after = members.part(rows.plain, 0), members.part(forward.predict(inputs), 1)
    except UnavailableError:  # it wants the longest first
        return ()
    change = float(verdicts.effect(before, after))
    if change <= walks.FAINTEST or is_random(rows.trace):
        return ()
    whole, part = walks.Whole(rows.trace, forward.contents), forward.traced(inputs)
    op = whole.parting(part, forward.contents, part.outputs[forward.output], "start")
    if op is None or op.kind is Kind.RECURRENT or (not whole.is_exact and change < whole.rounding):
        return ()
    verdicts.refuse_if_meant(op)
    message = (
        f"a sample's place in its batch gets in through {op.name}: moved from first to second, "
        f"its outputs change by up to {verdicts.share(change)}"
    )
    title = "Which outputs (across) change with the sample's place"
    picture = verdicts.picture(title, np.atleast_2d(abs(before - after)))
    return [_found(members, op, message, change), picture]
