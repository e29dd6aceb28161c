"""Holds back the commands that the script runs for their effect.

A `cp`, an upload or a `shutdown` at the end of a script cannot be sent to a scratch folder.
"""

import os
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from nnvet.engine.sandbox.held_back import Journal
from nnvet.hooks.patches import Function, Patches
from nnvet.model.effects import Effect
from nnvet.source.frames import current_site
from nnvet.source.text import where

# Python's writes are redirected in a child too. The others change no file.
_HARMLESS = re.compile(
    r"(python[\d.]*|torchrun|nvidia-smi|hostname|uname|echo|ls|cat|date|df|free|nproc"
    r"|git (rev-parse|describe|log|show|diff|status))( [^;&|>`\n]*)?"
)
_MAKES_FOLDERS = re.compile(r"(\S*/)?mkdir [^;&|<>`(){}*?\n]+")
_ASSIGNMENTS = re.compile(r"""^(\w+=("[^"]*"|'[^']*'|\S)*\s*)*""")


class Commands:
    def __init__(self, patches: Patches, journal: Journal, is_fenced: bool) -> None:
        self.held: dict[str, str] = {}  # this process's whole commands, each with its program
        self._journal, self._is_fenced = journal, is_fenced
        patches.wrap(os, "system", self._holding)
        for name in ("run", "call", "check_call", "check_output"):
            patches.wrap(subprocess, name, self._holding)

    def _holding(self, original: Function) -> Function:
        def run(*args: Any, **options: Any) -> Any:
            site = current_site()
            command: Any = args[0] if args else options.get("args", options.get("command"))
            text = _text(command)
            if not (site.direct and _made_folders(command, options.get("cwd"))):
                if not site.direct or self._may_run(text, original.__name__, options):
                    return original(*args, **options)
                self.held[text] = _program(text)
                self._journal.note(Effect.COMMAND, self.held[text], where(site.span))
            is_text = any(map(options.get, ("text", "encoding", "universal_newlines")))
            nothing = "" if is_text else b""
            ended = subprocess.CompletedProcess(command, 0, nothing, nothing)
            return {"run": ended, "check_output": nothing}.get(original.__name__, 0)

        return run

    def _may_run(self, text: str, function: str, options: dict[str, Any]) -> bool:
        is_question = (
            function == "check_output"
            or options.get("capture_output")
            or options.get("stdout") == subprocess.PIPE
        )
        program, space, rest = text.partition(" ")
        is_harmless = _HARMLESS.fullmatch(Path(program).stem + space + rest)
        return bool(is_harmless or (is_question and self._is_fenced))


def _made_folders(command: Any, start: Any) -> bool:
    """Carry out a plain `mkdir` in the scratch folder: the script is about to write there."""
    if not _MAKES_FOLDERS.fullmatch(_text(command)):
        return False
    with suppress(ValueError, OSError):
        if isinstance(command, str):
            command = [os.path.expanduser(w) for w in shlex.split(os.path.expandvars(command))]  # noqa: PTH111
        words = [os.fsdecode(word) for word in command[1:]]
        flags = {word for word in words if word.startswith("-")}
        if flags <= {"-p", "--parents"}:
            for name in (word for word in words if word not in flags):
                Path(start or "", name).mkdir(parents=bool(flags), exist_ok=True)
            return True
    return False


def _program(text: str) -> str:
    """All that a report needs of a command. The rest may hold a key."""
    return Path(next(iter(_ASSIGNMENTS.sub("", text).split()), "sh")).name


def _text(command: Any) -> str:
    words = command if isinstance(command, list | tuple) else [command]
    first, *rest = (os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in words)
    # In a list, the first word is a whole path, which may hold spaces.
    return " ".join([Path(first).name if rest else first.strip(), *rest])
