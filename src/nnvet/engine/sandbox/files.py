"""Decides which changes to real files the kernel may carry out for a sandboxed process."""

import errno
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from nnvet.engine.sandbox.held_back import Journal
from nnvet.engine.sandbox.layout import Layout
from nnvet.engine.sandbox.scratch import Scratch
from nnvet.engine.sandbox.seccomp import Call
from nnvet.engine.sandbox.syscalls import Action, PathArguments
from nnvet.model.effects import Effect

_AT_CWD, _AT_NO_FOLLOW, _AT_FOLLOW = -100, 0x100, 0x400  # Linux's own numbers
_STREAMS = ("/dev/stdout", "/dev/stderr")
# These name the process that looks at them, which is to be the caller.
_SELF = re.compile(r"^(/proc/(thread-)?self|/dev(?=/fd/))(?=/)")
# Devices, a process's own settings, pipes, and files in memory.
_NO_FILE = re.compile(r"/dev/(?!shm/)|/proc/\d+/|/memfd:")


class Files:
    def __init__(self, layout: Layout, journal: Journal) -> None:
        self._journal, self._scratch = journal, Scratch(layout)
        self._open = tuple(f"{folder}/" for folder in (layout.folder, *layout.writable))
        # Native code keeps shared memory, locks and sockets in these. What is new there is its own.
        shared = ("/dev/shm", "/tmp", "/var/tmp", tempfile.gettempdir())
        self._shared = {Path(folder).resolve() for folder in shared}
        self._own: set[Path] = set()

    def judge(self, call: Call) -> int:
        """The error with which `call` is to fail, or 0."""
        syscall = call.syscall
        flags = 0 if syscall.flags is None else call.integer(syscall.flags)
        if syscall.action is Action.OPEN:
            if flags & os.O_TMPFILE == os.O_TMPFILE:
                return 0  # it has no name, and to give it one is another call
            is_new = bool(flags & os.O_CREAT and flags & os.O_EXCL)
            may_be_new = syscall.flags is None or bool(flags & os.O_CREAT)
            path = _path(call, syscall.paths[0], follows=not is_new)
            return self.judge_path(path, exists=not is_new and (None if may_be_new else True))
        follows = bool(flags & _AT_FOLLOW or (syscall.follows and not flags & _AT_NO_FOLLOW))
        first = _path(call, syscall.paths[0], follows)
        error = self.judge_path(first, exists=syscall.action is not Action.CREATE)
        if error or syscall.action is not Action.MOVE:
            return error
        return self.judge_path(_path(call, syscall.paths[1], follows=False), exists=None)

    def judge_path(self, name: str, exists: bool | None) -> int:
        """`exists` is what the call needs of the file; None if it takes it either way."""
        if f"{name}/".startswith(self._open) or _NO_FILE.match(name):
            return 0
        path, is_there = Path(name), os.path.lexists(name)
        if not self._own.isdisjoint((path, *path.parents)):
            return 0
        if path.parent in self._shared and not is_there and not exists:
            self._own.add(path)
            return 0
        # A call that would fail in any case gets its true error, and is no news.
        if exists is False and is_there:
            return errno.EEXIST
        needed = path if exists else path.parent
        if not os.path.lexists(self._scratch.current(needed)):
            return errno.ENOENT
        nearest = next(one for one in (path, *path.parents) if os.path.exists(one))  # noqa: PTH110
        if os.access(nearest, os.W_OK) and "__pycache__" not in path.parts:
            self._journal.note(Effect.CHANGE, name)
        return errno.EACCES

    def remove_own(self) -> None:
        for path in list(self._own):
            with suppress(OSError):
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()


def _path(call: Call, arguments: PathArguments, follows: bool) -> str:
    folder, name = arguments
    descriptor = _AT_CWD if folder is None else call.integer(folder)
    return resolved(call.thread, "" if name is None else call.text(name), follows, descriptor)


def resolved(thread: int, name: str, follows: bool, descriptor: int = _AT_CWD) -> str:
    """The real path that `thread` means by `name`. With no name, it means `descriptor` itself."""
    if name in _STREAMS:
        return name
    start = Path(f"/proc/{thread}", "cwd" if descriptor == _AT_CWD else f"fd/{descriptor}")
    path = start / _SELF.sub(f"/proc/{thread}", name)
    if follows or not name or name.endswith(("/", "/.")) or path.name == "..":
        return os.path.realpath(path)
    return str(Path(os.path.realpath(path.parent), path.name))
