"""The stretches of source that a finding points at, cut into coloured pieces."""

import keyword
import linecache
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from nnvet.model.findings import Finding
from nnvet.model.location import Span
from nnvet.report.masking import masked_line
from nnvet.source.text import character_at, line_at

CONTEXT = 2  # lines on each side
MOST_LINES = 6  # of one span
MOST_CHARACTERS = 400  # of one line
_COLOURS = {tokenize.COMMENT: "comment", tokenize.STRING: "string", tokenize.NUMBER: "number"}


@dataclass(frozen=True)
class Mark:
    span: Span
    role: str  # "cause", "symptom" or "label"
    text: str = ""

    @property
    def lines(self) -> range:
        first = self.span.line
        return range(first, min(self.span.end_line or first, first + MOST_LINES - 1) + 1)

    def columns(self, line: int) -> range:
        span, source = self.span, line_at(self.span.file, line)
        start, end = len(source) - len(source.lstrip()), len(source)
        if line == span.line and span.column is not None:
            start = character_at(span.file, line, span.column)
        if line == span.end_line and span.end_column is not None:
            end = character_at(span.file, line, span.end_column)
        return range(start, end)


@dataclass(frozen=True)
class Line:
    number: int
    pieces: list[tuple[str, str]]  # CSS classes, and text
    role: str  # of its weightiest mark
    captions: list[tuple[str, Mark]]  # each with the text that lies before the mark
    after_gap: bool


@dataclass(frozen=True)
class Excerpt:
    span: Span  # of its weightiest mark
    lines: list[Line]


def excerpts_of(finding: Finding) -> list[Excerpt]:
    """One for each file, the cause's first."""
    by_file = defaultdict(list)
    for mark in _marks(finding):
        by_file[mark.span.file].append(mark)
    return [Excerpt(marks[0].span, [*_lines(file, marks)]) for file, marks in by_file.items()]


def _marks(finding: Finding) -> list[Mark]:
    """The weightiest first. A label on the cause's or the symptom's line stands for it."""
    labels, marks = list(finding.labels), []
    symptom = None if finding.symptom == finding.cause else finding.symptom
    for role, span in (("cause", finding.cause), ("symptom", symptom)):
        if span is None:
            continue
        on_line = [
            one for one in labels if (one.span.file, one.span.line) == (span.file, span.line)
        ]
        if label := min(on_line, key=lambda one: one.span != span, default=None):
            labels.remove(label)
        marks.append(Mark(label.span, role, label.text) if label else Mark(span, role))
    return marks + [Mark(label.span, "label", label.text) for label in labels]


def _lines(file: str, marks: list[Mark]) -> Iterator[Line]:
    numbers = {number for mark in marks for number in _around(mark)}
    colours = _colours(file, numbers)
    for number in sorted(numbers):
        source = masked_line(file, number)
        here = [mark for mark in marks if number in mark.lines]
        captions = [
            (source[: min(mark.columns(number).start, MOST_CHARACTERS)], mark)
            for mark in here
            if number == mark.lines[-1] and (mark.text or mark.role != "label")
        ]
        # A mark within another shows on top of it.
        layers = sorted(here, key=lambda mark: len(mark.columns(number)))[::-1]
        marked = {column: mark.role for mark in layers for column in mark.columns(number)}
        pieces = _pieces(source, colours[number], marked)
        after_gap = number - 1 not in numbers and number > min(numbers)
        yield Line(number, pieces, here[0].role if here else "", captions, after_gap)


def _around(mark: Mark) -> range:
    """The mark's lines with their context, which neither starts nor ends with a blank line."""
    near = range(mark.lines.start - CONTEXT, mark.lines.stop + CONTEXT)
    written = [number for number in near if line_at(mark.span.file, number).strip()]
    return range(written[0], written[-1] + 1) if written else range(0)


def _pieces(source: str, colours: dict[int, str], marked: dict[int, str]) -> list[tuple[str, str]]:
    def classes(column: int) -> str:
        mark = f"marked {marked[column]}" if column in marked else ""
        return f"{colours.get(column, '')} {mark}".strip()

    runs = groupby(range(min(len(source), MOST_CHARACTERS)), classes)
    pieces = [(name, "".join(source[column] for column in run)) for name, run in runs]
    return pieces + [("comment", " …")] * (len(source) > MOST_CHARACTERS)


def _colours(file: str, numbers: set[int]) -> dict[int, dict[int, str]]:
    """By line and column. The file is read from its top, since a string may span lines."""
    colours: dict[int, dict[int, str]] = defaultdict(dict)
    lines = linecache.getlines(file)[: max(numbers, default=0)]
    with suppress(tokenize.TokenError, SyntaxError):  # cut short, or not Python
        for token in tokenize.generate_tokens(iter(lines).__next__):
            colour = "keyword" if keyword.iskeyword(token.string) else _COLOURS.get(token.type, "")
            (first, start), (last, end) = token.start, token.end
            for number in numbers.intersection(range(first, last + 1)) if colour else ():
                columns = range(
                    start * (number == first), end if number == last else MOST_CHARACTERS
                )
                colours[number].update(dict.fromkeys(columns, colour))
    return colours
