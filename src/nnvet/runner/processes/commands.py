"""Sends the orders along with each command that starts a Python.

They go in the environment, with a `sitecustomize` that takes them out again. So the child is
started by its own command line, and may be behind a shell, `nice` or a launcher.
"""

import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Function, Patches

_STARTUP = str(Path(__file__).with_name("startup"))
# As a word of its own, with the options that follow it.
_PYTHON = r"""(?<![^\s"'!;&|(/])python[\d.]*t?(?![^\s"'])["']?((?: +-[A-Za-z]+)*)"""
_MOST_BYTES = 1 << 16  # that are read of a script
_ENVIRONMENT = 5  # its position among the arguments of `fork_exec`
VARIABLE = "NNVET_ORDERS"  # startup/sitecustomize.py takes it out of the child's environment


class Orders(TypedDict):
    """All that a child needs to know, as plain JSON."""

    board: str
    options: dict[str, Any]
    project: str
    files: dict[str, str]  # the reports, by format
    frameworks: list[str]
    prefix: str  # of the Python that has nnvet
    first_on_path: str


class Commands:
    def __init__(
        self,
        patches: Patches,
        orders: Callable[[], Orders],
        not_checked: Callable[[str, str], None],
    ) -> None:
        self._orders, self._not_checked = orders, not_checked

        def follow(module: str, owner: str, name: str, make: Callable[..., Function]) -> None:
            def patch() -> None:
                with suppress(AttributeError):  # it is the script's own module of that name
                    found = sys.modules[module]
                    patches.wrap(getattr(found, owner) if owner else found, name, make)

            patches.on_undo(when_imported(module, patch))

        follow("subprocess", "Popen", "__init__", self._opening)
        follow("_posixsubprocess", "", "fork_exec", self._executing)  # multiprocessing and loky
        if os.name == "posix":
            follow("os", "", "system", self._in_shell)

    def _opening(self, original: Function) -> Function:
        def __init__(process: Any, *args: Any, **options: Any) -> None:  # noqa: N807
            with suppress(Exception):  # it is for the original to refuse bad arguments
                given = os.environ if options.get("env") is None else options["env"]
                env = {os.fsdecode(name): text for name, text in given.items()}
                command = args[0] if args else options["args"]
                if len(args) < 2 and (added := self._added(command, env, options.get("cwd"))):
                    options["env"] = {**env, **added}
            original(process, *args, **options)

        return __init__

    def _executing(self, original: Function) -> Function:
        def fork_exec(*args: Any) -> Any:
            with suppress(Exception):
                env, given = dict(os.environ), args[_ENVIRONMENT]
                if given is not None:
                    env = dict(os.fsdecode(entry).partition("=")[::2] for entry in given)
                if added := self._added(args[0], env):
                    entries = [os.fsencode(f"{k}={v}") for k, v in {**env, **added}.items()]
                    args = (*args[:_ENVIRONMENT], entries, *args[_ENVIRONMENT + 1 :])
            return original(*args)

        return fork_exec

    def _in_shell(self, original: Function) -> Function:
        def system(command: Any) -> Any:
            with suppress(Exception):
                if added := self._added(command, os.environ):
                    from shlex import quote

                    settings = " ".join(f"{name}={quote(text)}" for name, text in added.items())
                    command = f"export {settings}; {os.fsdecode(command)}"
            return original(command)

        return system

    def _added(self, command: Any, env: Mapping[str, Any], folder: Any = None) -> dict[str, str]:
        """The variables under which `command` is watched; none if it starts no Python."""
        parts = command if isinstance(command, list | tuple) else [command]
        line = " ".join(map(os.fsdecode, parts))
        # A fork server is started once, for whoever may need it later.
        if VARIABLE in env or (starts_loader_worker() and "forkserver" not in line):
            return {}
        text = "\n".join([line, *_scripts_in(line, env, folder)])
        options = re.findall(_PYTHON, text)
        if not options:
            return {}
        if "PYTHONPATH=" in text or any(re.search(r"-[a-zA-Z]*[EIS]", one) for one in options):
            if script := re.search(r"[^\s\"']+\.py\b|(?<= -m )[\w.]+", text):
                why = "its command sets PYTHONPATH, or has Python pass over it"
                self._not_checked(f"process {Path(script[0]).name}", why)
            return {}
        path = [_STARTUP, *filter(None, [os.fsdecode(env.get("PYTHONPATH", ""))])]
        return {"PYTHONPATH": os.pathsep.join(path), VARIABLE: json.dumps(self._orders())}


def _scripts_in(line: str, env: Mapping[str, Any], folder: Any) -> list[str]:
    """The text of the shell scripts that `line` runs, and the `#!` line of another script."""
    from shutil import which

    words = [word.strip("\"'") for word in line.split()]
    texts = []
    for word in (*words[:1], *(word for word in words[1:] if word.endswith(".sh"))):
        file = which(word, path=env.get("PATH")) or Path(os.fsdecode(folder or ""), word)
        with suppress(OSError):
            texts.append(_start_of(Path(file)))
    return texts


def _start_of(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open(encoding="latin-1") as opened:
        first = opened.readline(256)
        shebang = first if first.startswith("#!") else ""
        is_shells = re.search(r"sh\b", shebang or file.suffix)
        return first + opened.read(_MOST_BYTES) if is_shells else shebang


def starts_loader_worker() -> bool:
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") != "torch.utils.data.dataloader":
        frame = frame.f_back
    return frame is not None
