"""Recognises the errors that the sandbox brings about. The full run would not meet them."""

import os
import re
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from nnvet.engine.sandbox import held_back
from nnvet.model.effects import Effect, Held
from nnvet.model.location import Site
from nnvet.source.frames import (
    error_chain,
    site_of_error,
)

_MISSING = re.compile("no such file|not found|not exist", re.IGNORECASE)
_DENIED = re.compile("permission.denied|not permitted")
_UNREACHABLE = re.compile("unreachable|held back by nnvet|(not|n.t|failed to) connect")


def of_fence(error: BaseException, held: Sequence[Held], connectors: Collection[Site]) -> str:
    """`connectors` are the places at which Python code opened a connection."""
    chain = error_chain(error)
    text = " ".join(map(str, chain)).lower()
    is_childs = any(isinstance(one, subprocess.CalledProcessError) for one in chain)
    is_denied = bool(_DENIED.search(text)) and not any(map(_is_truly_denied, chain))
    # An answer that the proxy made up fails in the call that asked, in any way at all.
    lines = {_line_of(site) for site in connectors if site.span}
    is_unsent = any(_line_of(site_of_error(one)) in lines for one in chain)
    for one in reversed(held):
        if one.effect in (Effect.REQUEST, Effect.CONNECTION):
            if is_childs or is_unsent or _UNREACHABLE.search(text):
                return f"{held_back.text(one)} was held back"
        elif one.effect is not Effect.COMMAND:
            is_named = one.effect is Effect.CHANGE and _names(text, Path(one.target))
            if is_childs or is_denied or (is_named and not _is_pythons(chain)):
                return f"{held_back.text(one)} was blocked, as it cannot be redirected"
    return ""


def of_redirection(error: BaseException, written: Collection[Path]) -> str:
    """Native code and other programs do not see the scratch folder."""
    chain = error_chain(error)
    text = " ".join(map(str, chain)).lower()
    is_childs = any(isinstance(one, subprocess.CalledProcessError) for one in chain)
    if (is_childs or _MISSING.search(text)) and not _is_pythons(chain):
        for file in written:
            if _names(text, file):
                return f"native code looked for {file.name}, which is in the scratch folder"
    return ""


def of_holding(error: BaseException, commands: Mapping[str, str]) -> str:
    """A command that was not run may have been meant to make or to remove a file."""
    words = set(re.findall(r"[\w.-]+", str(error)))
    for command, program in reversed(list(commands.items())):
        is_named = not words.isdisjoint(re.findall(r"[\w.-]{2,}", command))
        if is_named and (isinstance(error, OSError) or _MISSING.search(str(error))):
            return f"it needs what `{program}` does, which a rehearsal does not run"
    return ""


def _names(text: str, file: Path) -> bool:
    return bool(re.search(rf"\b{re.escape(file.name.lower())}\b", text))


def _line_of(site: Site) -> tuple[str, int] | None:
    return (site.span.file, site.span.line) if site.span else None


def _is_truly_denied(error: BaseException) -> bool:
    """By the file's own permissions, which the fence does not change."""
    if not (isinstance(error, OSError) and isinstance(error.filename, str | Path)):
        return False
    path = Path(error.filename)
    return not os.access(path if os.path.lexists(path) else path.parent, os.R_OK | os.W_OK)


def _is_pythons(chain: list[BaseException]) -> bool:
    """Python's own file functions are redirected, so their errors are real."""
    return any(isinstance(one, OSError) and one.filename for one in chain)
