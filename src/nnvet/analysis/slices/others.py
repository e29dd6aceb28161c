"""Asks of each line on the way: would all fit, had it read another of the arrays at hand?"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from nnvet.analysis.lineage import enclosing_calls
from nnvet.analysis.shapes.history import is_held
from nnvet.analysis.shapes.inference import MISFITS
from nnvet.analysis.slices.clues import Clue
from nnvet.analysis.slices.context import Context
from nnvet.analysis.slices.mends import Mends
from nnvet.analysis.wording import shape_text
from nnvet.model.graph import Op, Shape, Value
from nnvet.model.location import Span

_Frame = tuple[str, tuple[Span, ...]]  # a function, and the lines that called it


class Others:
    def __init__(self, context: Context, mends: Mends) -> None:
        self._found, self._failure = context.found, context.failure
        self._readers, self._mends = context.readers, mends
        self._seen: set[tuple[Span, Shape, Shape, bool]] = set()

    def note(self, op: Op) -> None:
        for value in (one for one in op.inputs if not is_held(one)):
            for frame, span in self._lines_between(value, op):
                for other, since in self._at_hand.get(frame, {}).items():
                    if other.shape not in ((), value.shape) and (
                        since < op.number or not op.outputs
                    ):
                        self._suppose(other, value, span)

    def _suppose(self, other: Value, value: Value, span: Span) -> None:
        is_unread = other not in self._readers and other not in self._failure.operands
        if (key := (span, value.shape, other.shape, is_unread)) in self._seen:
            return
        self._seen.add(key)
        place, refuser = self._found.place_of, self._failure.op
        readers = [
            op
            for op in (*self._readers.get(value, ()), *filter(None, [refuser]))
            if value in op.inputs and place(span) in map(place, op.site.spans)
        ]
        with suppress(*MISFITS):
            changed = self._mends.carry(
                value, other.shape, (op for op in readers if op is not refuser)
            )
            if refuser not in readers:
                changed.pop(value, None)
            if self._mends.fits(changed):
                line, (has, fits) = (
                    self._found.at(span),
                    map(shape_text, (value.shape, other.shape)),
                )
                line.note(Clue.PASSES)
                line.note(Clue.OTHER_ARRAY, f"reads {has}, where a {fits} at hand would fit")
                line.note(Clue.UNREAD_ARRAY, f"leaves unread a {fits} that would fit", is_unread)

    def _lines_between(self, value: Value, op: Op) -> Iterator[tuple[_Frame, Span]]:
        """Those that take `value` from a variable on its way into `op`, innermost first."""
        place, spans = self._found.place_of, op.site.spans
        makers = set(map(place, value.site.spans if value.op else ()))
        for depth, span in enumerate(spans):
            if place(span) in makers:
                return
            yield (span.function, spans[depth + 1 :]), span

    @cached_property
    def _at_hand(self) -> dict[_Frame, dict[Value, int]]:
        """The arrays that each frame held, with the number of the op from which on it did."""
        held: dict[_Frame, dict[Value, int]] = {}
        for op in (*self._found.ops[::-1], *filter(None, [self._failure.op])):
            for value in (one for one in op.inputs if not is_held(one)):
                for frame, _ in self._lines_between(value, op):
                    held.setdefault(frame, {}).setdefault(value, value.op.number if value.op else 0)
            if spans := op.site.spans:
                unread = {one: op.number for one in op.outputs if one not in self._readers}
                held.setdefault((spans[0].function, spans[1:]), {}).update(unread)
        calls = (one for op in self._found.ops[::-1] for one in enclosing_calls(op.call))
        given = {call.site.spans: call.inputs.values() for call in dict.fromkeys(calls)}
        for (_, callers), values in held.items():
            values.update(dict.fromkeys(given.get(callers, ()), 0))
        return held
