"""Words under the user's lines."""

from nnvet.model.findings import Label
from nnvet.model.location import Span


def labelled(*pairs: tuple[Span | None, str]) -> tuple[Label, ...]:
    """Leaves out places in library code. Where two share a place, the last has the word."""
    return tuple(Label(span, text) for span, text in dict(pairs).items() if span)
