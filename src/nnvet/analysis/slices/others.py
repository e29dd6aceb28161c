"""Asks of each line on the way: would all fit, had it read another of the arrays at hand?"""

from collections import defaultdict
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
_Other = tuple[Shape, bool]  # an array's shape, and whether nothing has read it
_MOST_SHAPES = 40  # the latest of one frame; only a loop over growing arrays has more


class Others:
    def __init__(self, context: Context, mends: Mends) -> None:
        self._found, self._failure = context.found, context.failure
        self._readers, self._mends = context.readers, mends
        self._seen: set[tuple[Span, Shape, _Other]] = set()

    def note(self, op: Op) -> None:
        for value in (one for one in op.inputs if not is_held(one)):
            for frame, span in self._lines_between(value, op):
                for other, since in self._at_hand.get(frame, {}).items():
                    is_there = since < op.number or not op.outputs
                    if is_there and (key := (span, value.shape, other)) not in self._seen:
                        self._seen.add(key)
                        self._suppose(value, span, *other)

    def _suppose(self, value: Value, span: Span, shape: Shape, is_unread: bool) -> None:
        if shape in ((), value.shape):
            return
        place, refuser = self._found.place_of, self._failure.op
        readers = {
            op
            for op in (*self._readers.get(value, ()), *filter(None, [refuser]))
            if value in op.inputs and place(span) in map(place, op.site.spans)
        }
        with suppress(*MISFITS):
            changed = self._mends.carry(value, shape, readers - {refuser})
            if refuser not in readers:
                changed.pop(value, None)
            if self._mends.fits(changed):
                line, has, fits = self._found.at(span), shape_text(value.shape), shape_text(shape)
                line.note(Clue.PASSES)
                line.note(Clue.OTHER_ARRAY, f"reads {has}, where a {fits} at hand would fit")
                # At the line that fails, much is unread only because the rest never ran.
                is_lost = is_unread and Clue.FAILS not in line.clues
                line.note(Clue.UNREAD_ARRAY, f"leaves unread a {fits} that would fit", is_lost)

    def _lines_between(self, value: Value, op: Op) -> Iterator[tuple[_Frame, Span]]:
        """Those that take `value` from a variable on its way into `op`, innermost first."""
        place, spans = self._found.place_of, op.site.spans
        makers = set(map(place, value.site.spans if value.op else ()))
        for depth, span in enumerate(spans):
            if place(span) in makers:
                return
            yield (span.function, spans[depth + 1 :]), span

    @cached_property
    def _at_hand(self) -> dict[_Frame, dict[_Other, int]]:
        """What each frame held, with the number of the op from which on it did."""
        held: dict[_Frame, dict[_Other, int]] = defaultdict(dict)
        # By where they were made, since one array may be in the record twice, as in Keras.
        read = {(one.site.span, one.shape) for one in (*self._readers, *self._failure.operands)}

        def hold(frame: _Frame, value: Value, since: int) -> None:
            others, other = held[frame], (value.shape, (value.site.span, value.shape) not in read)
            if other in others or len(others) < _MOST_SHAPES:
                others[other] = min(since, others.get(other, since))

        ops = [*filter(None, [self._failure.op]), *self._found.ops]
        for op in ops:
            for value in (one for one in op.inputs if not is_held(one)):
                for frame, _ in self._lines_between(value, op):
                    hold(frame, value, value.op.number if value.op else 0)
            for value in (one for one in op.outputs if one not in self._readers):
                if spans := op.site.spans:
                    hold((spans[0].function, spans[1:]), value, op.number)
        calls = dict.fromkeys(one for op in ops[::-1] for one in enclosing_calls(op.call))
        given = {call.site.spans: call.inputs.values() for call in calls}
        for frame in list(held):
            for value in given.get(frame[1], ()):
                hold(frame, value, 0)
        return held
