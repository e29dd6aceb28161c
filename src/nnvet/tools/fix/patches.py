"""Shows edits as diffs, and writes them to the user's files."""

import difflib
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from importlib.util import decode_source
from pathlib import Path

from nnvet.model.changes import EditSource
from nnvet.model.errors import InputError
from nnvet.model.findings import Patch
from nnvet.source.edits import edited_content
from nnvet.source.frames import display_path

_CONTEXT = 1  # lines; `patch` needs one to find its place, and the report shows the rest


def _by_file(edits: Iterable[EditSource]) -> dict[Path, list[EditSource]]:
    grouped = defaultdict(list)
    for edit in edits:
        grouped[Path(edit.span.file).resolve()].append(edit)
    return grouped


def patches_of(edits: Iterable[EditSource]) -> tuple[Patch, ...]:
    return tuple(_patch(file, own) for file, own in _by_file(edits).items())


def _patch(file: Path, edits: list[EditSource]) -> Patch:
    content, name = file.read_bytes(), display_path(edits[0].span.file)
    old, new = (
        decode_source(one).removesuffix("\n").split("\n")
        for one in (content, edited_content(content, edits))
    )
    lines = difflib.unified_diff(old, new, name, name, n=_CONTEXT, lineterm="")
    return Patch(edits[0].span.file, "\n".join(lines) + "\n", tuple(edits))


def require_unchanged(edits: Iterable[EditSource], since_ns: int) -> None:
    """An edit is a place in a text, and means nothing in another."""
    for file in _by_file(edits):
        if not file.exists() or file.stat().st_ctime_ns > since_ns:
            name = display_path(str(file))
            raise InputError(f"{name} changed while edits were being tried; nothing was written")


def write(edits: list[EditSource], since_ns: int) -> None:
    """Each file is replaced whole, and none before all have been written out."""
    drafts = {}
    try:
        with ExitStack() as cleanup:
            for file, own in _by_file(edits).items():
                with file.open("r+b") as stream:  # a read-only file is refused here
                    content = edited_content(stream.read(), own)
                descriptor, name = tempfile.mkstemp(prefix=".nnvet-", dir=file.parent)
                drafts[file] = draft = Path(name)
                cleanup.callback(draft.unlink, missing_ok=True)
                with os.fdopen(descriptor, "wb") as stream:
                    stream.write(content)
                    stream.flush()
                    os.fsync(descriptor)
                shutil.copymode(file, draft)
            require_unchanged(edits, since_ns)
            for file, draft in drafts.items():
                draft.replace(file)
    except OSError as error:
        raise InputError(f"cannot write {display_path(str(file))}: {error.strerror}") from error
