"""The lines of a slice, with what speaks for and against each."""

import ast
import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from nnvet.analysis.lineage import ops_behind
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.slices.clues import Clue
from nnvet.model.graph import Op
from nnvet.model.location import Site, Span
from nnvet.source.settings import SUFFIXES
from nnvet.source.text import nodes_around

Place = tuple[str, int]

MOST_OPS = 5000  # some 50 blocks of a transformer


@dataclass(eq=False)
class Line:
    span: Span
    statement: ast.stmt | None  # None in a config file
    clues: dict[Clue, float] = field(default_factory=dict)  # each with how far it applies
    reasons: dict[Clue, str] = field(default_factory=dict)
    sides: set[int] = field(default_factory=set)  # which operands of the failed op it leads to
    feeds: set["Line"] = field(default_factory=set)  # the odd lines that use its value
    sites: list[Site] = field(default_factory=list)  # the calls on it that the slice goes through
    callees: set[Span] = field(default_factory=set)  # a line in each function that it calls
    first_op: float = math.inf  # the number of the earliest of its ops that a refused size passes
    is_misordered: bool = False  # whether it asks for a shape whose sizes fit in another order

    def note(self, clue: Clue, reason: str = "", amount: float = 1) -> None:
        if amount:
            self.clues[clue] = max(amount, self.clues.get(clue, amount))
        if amount and reason:
            self.reasons.setdefault(clue, reason)

    @property
    def numbers(self) -> range:
        node, span = self.statement, self.span
        if isinstance(node, ast.Assign | ast.Return | ast.Expr) and Clue.BUILDS not in self.clues:
            return range(node.lineno, (node.end_lineno or node.lineno) + 1)
        return range(span.line, (span.end_line or span.line) + 1)

    @property
    def score(self) -> float:
        return sum(clue.weight * amount for clue, amount in self.clues.items())

    @property
    def why(self) -> str:
        """The two weightiest reasons."""
        best = sorted(self.reasons, key=lambda clue: -clue.weight * self.clues[clue])
        telling = best[:1] + [clue for clue in best[1:] if clue.weight > 0]
        reasons = dict.fromkeys(self.reasons[clue] for clue in telling)
        fullest = [one for one in reasons if not any(r.startswith(f"{one}:") for r in reasons)]
        return "; ".join(fullest[:2])


class Slice:
    def __init__(self, failure: ShapeCrash) -> None:
        self.failure = failure
        self.lines: dict[Place, Line] = {}
        self._statements: dict[Span, ast.stmt | None] = {}

    def at(self, span: Span, alone: bool = False) -> Line:
        """A statement counts as one line, but each layer that it builds stands `alone`."""
        place = self.place_of(span, alone)
        if place not in self.lines:
            self.lines[place] = Line(span, self.statement_at(span))
        return self.lines[place]

    def place_of(self, span: Span, alone: bool = False) -> Place:
        statement = self.statement_at(span)
        if alone or statement is None or (span.file, span.line) in self.lines:
            return span.file, span.line
        return span.file, statement.lineno

    def statement_at(self, span: Span) -> ast.stmt | None:
        if span not in self._statements:
            around = nodes_around(span) if not span.file.endswith(SUFFIXES) else ()
            self._statements[span] = next((n for n in around if isinstance(n, ast.stmt)), None)
        return self._statements[span]

    @cached_property
    def ops(self) -> list[Op]:
        """The latest that ran, newest first, whether or not they led to the failure."""
        failure = self.failure
        # A replayed step is not in the record.
        ops = {*islice(failure.latest_ops(), MOST_OPS), *ops_behind(*failure.operands)[-MOST_OPS:]}
        return sorted((op for op in ops if op.outputs), key=lambda op: -op.number)

    @cached_property
    def stacks(self) -> list[tuple[Span, ...]]:
        """Of those ops, each once."""
        return [site.spans for site in dict.fromkeys(op.site for op in self.ops)]

    @cached_property
    def ran(self) -> set[Place]:
        """The lines on which an op ran, or that called one."""
        return {(span.file, span.line) for spans in self.stacks for span in spans}

    def ranked(self) -> list[tuple[Line, float]]:
        """Best first, each with its share of the evidence."""
        lines = sorted(self.lines.values(), key=lambda line: -line.score)
        odds = [math.exp(line.score - lines[0].score) for line in lines]
        total = sum(odds)
        return [(line, one / total) for line, one in zip(lines, odds, strict=True)]
