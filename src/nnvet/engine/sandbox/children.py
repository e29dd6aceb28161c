"""Redirects the writes of each Python in a sandbox, such as a loader's worker or a rerun."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nnvet.engine.sandbox.commands import Commands
from nnvet.engine.sandbox.held_back import Journal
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
    home, temporary = layout.home / "start-up", layout.home / "tmp"
    home.mkdir(exist_ok=True)
    temporary.mkdir(exist_ok=True)
    text = _START_UP.format(
        prefix=sys.prefix, module=__name__, folder=str(layout.home), is_fenced=is_fenced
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


@dataclass(frozen=True)
class Inside:
    """What a process has once it has entered a sandbox."""

    redirection: Redirection
    commands: Commands
    is_fenced: bool

    @classmethod
    def patched(cls, scratch: Scratch, is_fenced: bool) -> "Inside":
        """The patches are never undone: exit handlers and threads write results too."""
        patches = Patches()
        commands = Commands(patches, Journal(scratch.layout.folder), is_fenced)
        return cls(Redirection(scratch, patches), commands, is_fenced)

    def move_to(self, view: Layout) -> None:
        """This process, and those that it starts, see the files of `view` from now on."""
        with self.redirection.paused():
            self.redirection.scratch.move_to(view)
            # The new start-up folder goes first, and so hides the old one.
            os.environ.update(environment(view, os.environ, self.is_fenced))
        self.redirection.take_view()


joined: Inside | None = None


def join(folder: str, is_fenced: bool) -> None:
    global joined
    layout = Layout.load(Path(folder))
    if layout.edited and Path(sys.argv[0]).resolve() in layout.edited:
        sys.addaudithook(_run_edited)
    joined = Inside.patched(Scratch(layout), is_fenced)


def _run_edited(event: str, args: tuple[Any, ...]) -> None:
    """Python would read its script natively, and so miss the edit. A launcher starts ranks so."""
    if event == "cpython.run_file":
        names = vars(sys.modules["__main__"])
        names["__file__"] = file = args[0]
        exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), names)
        sys.exit()
