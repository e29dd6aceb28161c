"""AutoGraph runs a rewritten copy of each traced function, from a temporary file."""

from typing import Any

from nnvet.adapters.tf import _compat
from nnvet.hooks.around import Hooks, Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.location import ORIGINALS, Span
from nnvet.model.record import Record
from nnvet.source.frames import claim_like


def map_lines_back(record: Record, patches: Patches) -> None:
    def rewritten(proceed: Proceed, function: Any, /, *args: Any, **kwargs: Any) -> None:
        copy = proceed(function, *args, **kwargs)
        code, file = function.__code__, copy.__code__.co_filename
        claim_like(file, code.co_filename)
        lines = _compat.original_lines(copy)
        # What AutoGraph adds of its own belongs to the statement before it.
        line = code.co_firstlineno
        for number in range(1, max(lines, default=0) + 1):
            line = lines.get(number, line)
            ORIGINALS[file, number] = Span(code.co_filename, line, function=code.co_qualname)

    _compat.hook(patches, "rewrite", Hooks(record).around("autograph", rewritten))
