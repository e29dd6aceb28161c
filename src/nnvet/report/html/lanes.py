"""Draws one level of a folded flow as a version history is drawn: a dot a row, a lane a value."""

from collections import defaultdict
from dataclasses import dataclass

from nnvet.model.figures import Flow
from nnvet.model.location import Span
from nnvet.report.html.folding import Part

PITCH, MOST_WIDTH = 13, 104  # pixels: between lanes, and for all of them
DOT_Y = 14  # pixels, to the middle of a row's first line
_FAR = 10**6  # a lane runs to the foot of its row, however much the row unfolds
# What enters a level from outside it has two lanes: one for the path, one for the rest.
_OUTSIDE = {True: -2, False: -1}


@dataclass(frozen=True)
class Row:
    part: Part
    on_path: bool
    x: float  # of its dot
    plain: str  # SVG path data
    lit: str  # likewise, for the edges between the cause and the symptom
    span: Span | None  # left out where the row above shows the same line


@dataclass(frozen=True)
class Level:
    width: float
    rows: list[Row]


def drawn(flow: Flow, whole: Part) -> Level:
    readers = _readers(flow, whole)
    lanes = _lanes(readers, len(whole.parts))
    count = max(lanes.values()) + 1
    pitch = min(PITCH, MOST_WIDTH / count)
    xs = {source: round(8 + lane * pitch, 1) for source, lane in lanes.items()}
    spans = _spans(flow, whole)
    rows = []
    for row, part in enumerate(whole.parts):
        strokes = {True: "", False: ""}
        for source, reads in readers.items():
            x, later = xs[source], [lit for reader, lit in reads.items() if reader > row]
            if later and source <= row:
                strokes[any(later)] += f"M{x:g} {DOT_Y * (source == row)}V{_FAR}"
            if row in reads:
                strokes[reads[row]] += f"M{x:g} 0Q{x:g} {DOT_Y} {xs[row]:g} {DOT_Y}"
        on_path = any(flow.nodes[position].on_path for position in part.ops)
        rows.append(Row(part, on_path, xs[row], strokes[False], strokes[True], spans[row]))
    return Level(round(18 + (count - 1) * pitch), rows)


def _spans(flow: Flow, whole: Part) -> list[Span | None]:
    spans, above = [], None
    for part in whole.parts:
        thing = part.call if part.parts else flow.nodes[part.ops.start]
        span = thing.span if thing else None
        line = span and (span.file, span.line)
        is_telling = flow.cause in part.ops or part.ops.stop == len(flow.nodes)
        spans.append(span if is_telling or line != above else None)
        above = None if part.parts else line
    return spans


def _readers(flow: Flow, whole: Part) -> dict[int, dict[int, bool]]:
    """For each row, the rows that read it, and whether along the path. Past the last is outside."""
    row_of = {position: row for row, part in enumerate(whole.parts) for position in part.ops}
    readers: dict[int, dict[int, bool]] = defaultdict(lambda: defaultdict(bool))
    for position in range(whole.ops.start, len(flow.nodes)):
        reader = row_of.get(position, len(whole.parts))
        for parent in flow.nodes[position].parents:
            lit = flow.nodes[parent].on_path
            source = row_of.get(parent, _OUTSIDE[lit])
            if source != reader and (parent in row_of or position in row_of):
                readers[source][reader] |= lit
    return readers


def _lanes(readers: dict[int, dict[int, bool]], rows: int) -> dict[int, int]:
    """Each row takes the leftmost lane that is free below it."""
    lanes: dict[int, int] = {}
    busy_until: dict[int, int] = {}
    for source in [*(one for one in _OUTSIDE.values() if one in readers), *range(rows)]:
        lane = next(n for n in range(rows + 2) if busy_until.get(n, source) <= source)
        lanes[source], busy_until[lane] = lane, max(readers.get(source, [source]))
    return lanes
