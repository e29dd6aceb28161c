"""Places in the user's source."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from types import CodeType


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of source. Lines count from 1; columns are UTF-8 offsets from 0, as in `ast`."""

    file: str
    line: int
    end_line: int | None = None
    column: int | None = None
    end_column: int | None = None
    function: str = ""

    @classmethod
    def of_instruction(cls, code: CodeType, offset: int) -> Span:
        line, end_line, column, end_column = next(
            islice(code.co_positions(), max(offset, 0) // 2, None)
        )
        first = line or code.co_firstlineno
        return cls(code.co_filename, first, end_line, column, end_column, code.co_qualname)


# A code object with the offset of its running instruction is cheap to keep, and resolved on demand.
Frame = tuple[CodeType, int] | Span


class Site:
    """The user's frames at one moment, innermost first. Library frames are left out."""

    __slots__ = ("_hash", "direct", "frames")

    def __init__(self, frames: tuple[Frame, ...] = (), direct: bool = False) -> None:
        self.frames = frames
        # Whether the user's line made the call itself, with no library frame in between.
        self.direct = direct
        self._hash = 0

    @property
    def span(self) -> Span | None:
        """The innermost line that the user can edit."""
        return _resolve(self.frames[0]) if self.frames else None

    @property
    def spans(self) -> tuple[Span, ...]:
        return tuple(map(_resolve, self.frames))

    def span_at(self, depth: int) -> Span | None:
        """The line that lies within so many outer frames, or else the innermost."""
        return next(iter(self.spans[::-1][depth:]), self.span)

    def _key(self) -> tuple[object, ...]:
        # Hashing a code object walks all of its constants.
        return tuple([(id(f[0]), f[1]) if isinstance(f, tuple) else f for f in self.frames])

    def __hash__(self) -> int:
        if not self._hash:
            self._hash = hash(self._key())
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Site) and self._key() == other._key())

    def __repr__(self) -> str:
        return f"Site({' < '.join(f'{span.file}:{span.line}' for span in self.spans)})"


NOWHERE = Site()


# For source that a framework generated from the user's: the line that each line stands for.
ORIGINALS: dict[tuple[str, int], Span] = {}


def _resolve(frame: Frame) -> Span:
    span = frame if isinstance(frame, Span) else Span.of_instruction(*frame)
    return ORIGINALS.get((span.file, span.line), span)
