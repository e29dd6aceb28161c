"""What is said, in one line each, about the parts of a run that nnvet could not watch."""

import os
import sys
from traceback import TracebackException

from nnvet.adapters.frameworks import FRAMEWORKS
from nnvet.model.findings import Check

DEBUG = "NNVET_DEBUG"


def is_debugging() -> bool:
    return os.environ.get(DEBUG, "") not in ("", "0")


class Gaps:
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._details: set[str] = set()
        self.tracebacks: dict[str, str] = {}  # by check, and only while debugging

    def news_of(self, check: Check, error: Exception | None) -> str:
        """The line for `check`, unless its reason, or the whole that it is part of, had one."""
        is_part = any(check.name.startswith(f"{name}-") for name in self._names)
        is_told = is_part or check.detail in self._details
        self._names.add(check.name)
        self._details.add(check.detail)
        hints = _versions()
        if error is not None and is_debugging():
            text = "".join(TracebackException.from_exception(error).format())
            self.tracebacks[check.name] = text = f"\n{text.rstrip()}"
            return line_of(check, hints) + text
        if error is not None:
            hints.append(f"--debug or {DEBUG}=1 shows the traceback")
        return "" if is_told else line_of(check, hints)


def line_of(check: Check, hints: list[str] | None = None) -> str:
    reason = check.detail.partition("\n")[0]
    return f"not checked: {check.name}: {reason}" + (f" ({'; '.join(hints)})" if hints else "")


def _versions() -> list[str]:
    """A version that nnvet does not know is the likeliest reason."""
    versions = {name: getattr(sys.modules.get(name), "__version__", "") for name in FRAMEWORKS}
    return [f"{name} {version}" for name, version in versions.items() if version]
