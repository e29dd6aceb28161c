"""The file or stream that a report goes to. Nothing is overwritten but an earlier report."""

import errno
import json
import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

_JSON_KEYS = (b'"schema"', b'"$schema"')
_PAGE_START = b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
_PAGE_STYLE = b"\nbody > .nnvet {"
# The folder is closed to us, or the file is a mount of its own, as in a container.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


def is_stream(path: Path) -> bool:
    """A pipe, a device, or a descriptor that the shell opened: what is written there stays."""
    if not path.exists():
        return False
    mode = path.stat().st_mode
    is_descriptor = path.parent.resolve() == Path("/dev/fd").resolve()
    is_special = not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
    return is_special or is_descriptor or _standard_descriptor(path) is not None


def check(path: Path) -> None:
    """Raises the OSError that `write` would, and leaves no trace."""
    if is_stream(path):
        return  # to open a pipe would wait for its reader, and to close it would end its input
    file = Path(os.path.realpath(path))
    if file.exists():
        _require_own(file)
        file.open("a").close()
    else:
        file.open("a").close()
        file.unlink(missing_ok=True)  # other ranks of the job make the same test


def write(path: Path, text: str) -> None:
    content = text.encode(errors="backslashreplace")
    if is_stream(path):
        _append(path, content)
        return
    file = Path(os.path.realpath(path))
    if file.exists():
        _require_own(file)
    try:
        _replace(file, content)
    except OSError as error:
        if error.errno not in _CANNOT_REPLACE:
            raise
        file.write_bytes(content)


def _replace(file: Path, content: bytes) -> None:
    """A reader, or a kill at any moment, finds the whole of the old report or of the new."""
    draft = file.with_name(f".nnvet-{os.urandom(8).hex()}.tmp")
    try:
        draft.write_bytes(content)
        with suppress(OSError):  # there is no earlier report, or the file system has no modes
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        with suppress(OSError):
            draft.unlink()


def _append(path: Path, content: bytes) -> None:
    descriptor = _standard_descriptor(path)
    for printed in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            printed.flush()
    # Opened anew, a redirected standard output would have a position of its own.
    with open(descriptor or path, "ab", closefd=descriptor is None) as stream:
        stream.write(content)


def _standard_descriptor(path: Path) -> int | None:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _require_own(file: Path) -> None:
    with file.open("rb") as stream:
        # By its start first, since the file may be a data set or a model.
        start = stream.read(len(_PAGE_START) * 2).replace(b"\r\n", b"\n")
        if start.startswith(_PAGE_START):
            is_own = _PAGE_STYLE in start + stream.read()
        elif start.lstrip(b"{ \t\n").startswith(_JSON_KEYS):
            is_own = _is_own_json(start + stream.read())
        else:
            is_own = not start
    if not is_own:
        reason = "it holds something other than an nnvet report; name another file"
        raise FileExistsError(errno.EEXIST, reason)


def _is_own_json(content: bytes) -> bool:
    with suppress(ValueError, KeyError, TypeError):
        document = json.loads(content)
        if "runs" in document:
            return {run["tool"]["driver"]["name"] for run in document["runs"]} == {"nnvet"}
        return (
            isinstance(document["schema"], int)
            and all({"code", "severity", "cause"} <= set(one) for one in document["findings"])
            and all({"name", "status", "detail"} <= set(one) for one in document["checks"])
        )
    return False
