"""Folds a long data flow into a tree with few rows on each level."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from nnvet.model.figures import Flow, FlowCall

MOST_ROWS = 9  # on one level, before rows far from the cause and the symptom are folded
NEIGHBOURS = 2  # rows that stay in view on each side of those two
LEAST_FOLD = 3  # folding two rows saves nothing
MOST_DEPTH = 12  # a recursive model nests without end


@dataclass(frozen=True)
class Part:
    """One op, a call of a module, or a run of neighbouring parts."""

    ops: range  # positions in `Flow.nodes`
    call: FlowCall | None = None
    parts: Sequence["Part"] = field(default_factory=list)


def folded(flow: Flow) -> Part:
    everything = range(len(flow.nodes))
    return Part(everything, parts=_parts(flow, everything, 0))


def _parts(flow: Flow, ops: range, depth: int) -> list[Part]:
    def call_of(position: int) -> int | None:
        calls = flow.nodes[position].calls[:MOST_DEPTH]
        return calls[depth] if depth < len(calls) else None

    parts = []
    for call, run in groupby(ops, call_of):
        positions = list(run)
        within = range(positions[0], positions[-1] + 1)
        if call is None:
            parts += [Part(range(position, position + 1)) for position in within]
        elif len(within) == 1:
            parts.append(Part(within, flow.calls[flow.nodes[within[0]].calls[-1]]))
        else:
            parts.append(Part(within, flow.calls[call], _parts(flow, within, depth + 1)))
    return parts if len(parts) <= MOST_ROWS else [*_shortened(flow, parts)]


def _shortened(flow: Flow, parts: list[Part]) -> Iterator[Part]:
    ends = (flow.cause, len(flow.nodes) - 1)
    telling = [n for n, part in enumerate(parts) if any(end in part.ops for end in ends)]
    if not telling:
        yield from _bundled(parts)
        return
    rows = groupby(
        enumerate(parts), lambda row: any(abs(row[0] - n) <= NEIGHBOURS for n in telling)
    )
    for is_near, run in rows:
        members = [part for _, part in run]
        yield from members if is_near or len(members) < LEAST_FOLD else [_bundle(members)]


def _bundled(parts: list[Part]) -> list[Part]:
    """A reader who opens a fold wants its contents, so it takes many rows to fold them again."""
    most = 4 * MOST_ROWS
    while len(parts) > most:
        runs = (parts[start : start + most] for start in range(0, len(parts), most))
        parts = [_bundle(run) if len(run) > 1 else run[0] for run in runs]
    return parts


def _bundle(parts: list[Part]) -> Part:
    return Part(range(parts[0].ops.start, parts[-1].ops.stop), parts=_bundled(parts))
