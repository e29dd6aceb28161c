"""Redirects the writes of each Python in a sandbox, such as a loader's worker or a rerun."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from nnvet.engine.sandbox.commands import Commands
from nnvet.engine.sandbox.journal import Journal
from nnvet.engine.sandbox.layout import Layout
from nnvet.engine.sandbox.redirect import Redirection
from nnvet.engine.sandbox.scratch import Scratch
from nnvet.hooks.patches import Patches

# Another installation of Python may not have nnvet. It has the fence alone.
_START_UP = """\
import sys
if sys.prefix == {prefix!a}:
    from {module} import join
    join({folder!a}, {is_fenced})
"""


def environment(layout: Layout, given: Mapping[str, str], is_fenced: bool) -> dict[str, str]:
    """The variables to lay over those `given`, for a process in the sandbox."""
    home, temporary = layout.folder / "start-up", layout.folder / "tmp"
    home.mkdir(exist_ok=True)
    temporary.mkdir(exist_ok=True)
    text = _START_UP.format(
        prefix=sys.prefix, module=__name__, folder=str(layout.folder), is_fenced=is_fenced
    )
    (home / "sitecustomize.py").write_text(text)
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, (str(home), given.get("PYTHONPATH")))),
        "PYTHONDONTWRITEBYTECODE": "1",
        "TMPDIR": str(temporary),
        "GIT_OPTIONAL_LOCKS": "0",  # `git status` would renew the index
        "HF_HUB_DISABLE_XET": "1",  # a download is then a plain GET
        "WANDB_MODE": "disabled",  # it would wait for its server
    }


def join(folder: str, is_fenced: bool) -> None:
    layout, patches = Layout.load(Path(folder)), Patches()
    Commands(patches, Journal(layout.folder), is_fenced)
    Redirection(Scratch(layout), patches)
