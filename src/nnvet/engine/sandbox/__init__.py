"""Runs a program so that it changes no file and sends nothing out.

    require_fence(is_consented)
    with Sandbox.of(config) as sandbox:
        done = sandbox.run([sys.executable, "train.py"], timeout=60, stderr=subprocess.PIPE)
        sandbox.scratch.written(), sandbox.held()

| part | job |
|---|---|
| `scratch`, `redirect`, `commands` | let Python code go on: its writes land in a scratch folder |
| `proxy` | lets downloads through |
| `seccomp`, `supervisor`, `files`, `network` | the fence: the kernel refuses all else |

The fence is against accidents, and not against a program that is written to escape.
Namespaces with overlayfs would give a truer view, but Docker, Ubuntu and many clusters forbid
them, and without privilege they can neither rename a folder nor write in one of another group's.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from nnvet.config import Config
from nnvet.engine.sandbox import children, seccomp
from nnvet.engine.sandbox.children import Inside
from nnvet.engine.sandbox.held_back import Journal
from nnvet.engine.sandbox.layout import Layout, download_caches
from nnvet.engine.sandbox.scratch import Scratch
from nnvet.model.effects import Held
from nnvet.model.errors import InputError

CONSENT = "--allow-unfenced"
UNFENCED = (
    "native code and other programs can change any file that you can, "
    "and a client that ignores HTTPS_PROXY can upload"
)


def require_fence(is_consented: bool) -> None:
    """Call before any run. Where the system has no fence, the user must agree to go without."""
    if is_consented or seccomp.is_available():
        return
    import click

    risk = f"this system cannot fence a script in. Python's writes are redirected, but {UNFENCED}"
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError(f"{risk}. Give {CONSENT} to run it all the same")
    if not click.confirm(f"nnvet: {risk}. Run it?", err=True):
        raise InputError("the script was not run")


class Sandbox:
    """Its runs share one view of the files. `close` discards that.

    `writable` folders are really written to, as are download caches and `folder`, through which
    a run can hand back a report. `reachable` hosts get whatever is sent to them.
    """

    def __init__(self, writable: Sequence[Path] = (), reachable: Sequence[str] = ()) -> None:
        from nnvet.engine.sandbox.network import parse_hosts

        parse_hosts(list(reachable))
        self.is_fenced = seccomp.is_available()
        self.folder = Path(tempfile.mkdtemp(prefix="nnvet-")).resolve()
        opened = [*(folder.resolve() for folder in writable), *download_caches()]
        self._layout = Layout(self.folder, opened, list(reachable))
        self._layout.store()
        self.scratch, self._journal = Scratch(self._layout), Journal(self.folder)
        self._owner = os.getpid()
        # An open folder can be made only in a real one: a new machine has no ~/.cache.
        parents = {parent for folder in opened for parent in folder.parents}
        self._made = sorted(parent for parent in parents if not os.path.lexists(parent))
        for parent in self._made:
            with suppress(OSError):
                parent.mkdir()

    @classmethod
    def of(cls, config: Config, writable: Sequence[Path] = ()) -> Self:
        """With the openings that the project asks for."""
        named = (config.root / name for name in config.words("writable"))
        return cls([*named, *writable], config.words("reachable"))

    def new_view(self, contents: Mapping[Path, bytes]) -> Scratch:
        """For `Inside.move_to`: the files as they are now, but for `contents`, by real path."""
        name = Path(tempfile.mkdtemp(prefix="view-", dir=self.folder)).name
        view = Scratch(replace(self._layout, view=name, edited=list(contents)))
        view.layout.store()
        view.begin_with(self.scratch, contents)
        return view

    def start(self, command: Sequence[str], **options: Any) -> subprocess.Popen[Any]:
        """As `Popen`. Once `command` has ended, so has every process that it started."""
        words = [sys.executable, "-P", "-B", "-m", __name__, str(self.folder), *command]
        return subprocess.Popen(words, **options)

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> subprocess.CompletedProcess[Any]:
        """As `subprocess.run`, with `Popen`'s options. No process of the run outlives it."""
        from nnvet.engine.sandbox.supervisor import kill_descendants

        with self.start(command, env=env, **options) as process:
            try:
                output = process.communicate(timeout=timeout)
            except BaseException:
                # The supervisor is left to clean up, unless it has not started its child yet.
                while process.poll() is None:
                    kill_descendants(process.pid)
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.1)
                raise
        return subprocess.CompletedProcess(command, process.returncode, *output)

    def enter(self) -> Inside:
        """Confine this very process, for good. Call it before any thread or device is started.

        With a fence, it goes on as a child, and the parent closes the sandbox however that ends.
        """
        from nnvet.engine.sandbox.supervisor import confine

        self._outside = confine(self._layout, self.close)
        sys.dont_write_bytecode = True
        os.environ.update(children.environment(self._layout, os.environ, self.is_fenced))
        self._inside = Inside.patched(self.scratch, self.is_fenced)
        return self._inside

    def unconfined(self, action: Callable[[], object]) -> None:
        """After `enter`, do nnvet's own work, such as writing a report, on the real files."""

        def act() -> None:
            with self._inside.redirection.paused():
                action()

        self._outside.do(act)

    def held(self) -> list[Held]:
        """What was held back so far, in order."""
        return self._journal.read()

    def close(self) -> None:
        if os.getpid() != self._owner:
            return
        self.scratch.discard()
        for parent in reversed(self._made):
            with suppress(OSError):  # it holds a download now
                parent.rmdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
