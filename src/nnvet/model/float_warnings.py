"""The user's lines at which NumPy warned that it had made a NaN or an infinity."""

from dataclasses import dataclass, field

from nnvet.model.location import Span

MOST_LINES = 8  # as many as a finding can list
_OPENINGS = ("invalid value encountered", "divide by zero encountered", "overflow encountered")


@dataclass
class FloatWarnings:
    lines: dict[Span, str] = field(default_factory=dict)  # with the first warning's words

    def note(self, span: Span, words: str) -> None:
        is_new = all((span.file, span.line) != (known.file, known.line) for known in self.lines)
        if words.startswith(_OPENINGS) and is_new and len(self.lines) < MOST_LINES:
            self.lines[span] = words
