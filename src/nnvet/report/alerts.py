"""One line, for what cannot wait for the report.

It needs no rich, whose import draws from Python's random stream, which is the script's.
"""

import re
import sys

from nnvet.report.masking import masked

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def inert(text: str) -> str:
    """A control character in the user's text must not drive the terminal."""
    return _CONTROL.sub("?", text)


def alert(message: str) -> None:
    print(f"nnvet: {inert(masked(message))}", file=sys.stderr, flush=True)
