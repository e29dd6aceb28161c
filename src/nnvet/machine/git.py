"""Asks git about the user's repository, and lends a second working tree."""

import difflib
import linecache
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nnvet.model.errors import InputError

# Git sets these for its hooks. They would aim a command at the user's checkout from any folder.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
# In a new worktree the submodules are empty, and a checkout that goes into them fails.
_SETTINGS = ("-c", f"core.hooksPath={os.devnull}", "-c", "submodule.recurse=false")


def environment() -> dict[str, str]:
    """This process's environment, in which git goes by the folder that it is started in."""
    return {name: setting for name, setting in os.environ.items() if name not in _LOCATING}


def git(folder: Path, *words: str, check: bool = True) -> str:
    """What the command prints. It runs no hook, and does not refresh the user's index."""
    command = ["git", "--no-optional-locks", *_SETTINGS, *words]
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment(), stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise InputError(f"cannot start git: {error.strerror}") from error
    if check and done.returncode:
        raise InputError(f"git {words[0]}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).rstrip("\n")


def root_of(folder: Path) -> Path:
    return Path(git(folder, "rev-parse", "--show-toplevel")).resolve()


def commit_of(root: Path, revision: str) -> str:
    """The full hash."""
    name = f"{revision}^{{commit}}"
    commit = git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", name, check=False)
    if not commit:
        raise InputError(f"{revision} is not a commit of the repository {root}")
    return commit


def describe(root: Path, commit: str) -> str:
    """`1a2b3c4 (Double the batch)`."""
    return git(root, "log", "-1", "--no-show-signature", "--format=%h (%s)", commit, "--")


def changed_files(root: Path) -> list[str]:
    """The tracked files that differ from the last commit, relative to `root`."""
    entries = git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
    return [entry[3:] for entry in entries.split("\0") if entry]


def tracked_files(root: Path) -> set[Path]:
    names = git(root, "ls-files", "-z", "--recurse-submodules").split("\0")
    return {root / name for name in names if name}


@contextmanager
def worktree(root: Path, commit: str) -> Iterator[Path]:
    """A checkout of `commit` in a temporary folder. It is removed however the block ends."""
    handlers = {
        number: signal.signal(number, signal.default_int_handler)
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL
    }
    with tempfile.TemporaryDirectory(prefix="nnvet-", ignore_cleanup_errors=True) as folder:
        tree = Path(folder).resolve() / root.name
        try:
            git(root, "worktree", "add", "--detach", str(tree), commit)
            yield tree
        finally:
            # A second Ctrl-C must not leave the tree registered in the user's repository.
            handlers[signal.SIGINT] = signal.signal(signal.SIGINT, signal.SIG_IGN)
            git(root, "worktree", "remove", "--force", "--force", str(tree), check=False)
            for number, handler in handlers.items():
                signal.signal(number, handler)


def changed_lines(file: str) -> set[int]:
    """The lines that differ from the last commit; none if git does not track the file."""
    path = Path(file)
    with suppress(InputError):
        # Read as a blob, so that no filter or diff program of the repository's is started.
        earlier = git(path.parent, "cat-file", "blob", f"HEAD:./{path.name}").splitlines()
        now = [line.rstrip("\n") for line in linecache.getlines(file)]
        stretches = difflib.SequenceMatcher(None, earlier, now).get_opcodes()
        return {
            n + 1
            for kind, *_, start, end in stretches
            if kind != "equal"
            for n in range(start, end)
        }
    return set()
