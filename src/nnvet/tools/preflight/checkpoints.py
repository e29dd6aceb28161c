"""Loads back what the rehearsal saved. Nothing is unpickled."""

import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from nnvet.adapters.frameworks import imported
from nnvet.engine.sandbox.scratch import Scratch
from nnvet.model.location import Span
from nnvet.model.rehearsal import Saved, UncheckableError
from nnvet.project import checkpoint_file

MOST_LOADED = 8  # loading is slow, and the older ones are alike
_SAFETENSORS_START = re.compile(rb'.{4}\0{4}\{"', re.DOTALL)  # the length of some JSON, then that


def load_saved(scratch: Scratch, since: float) -> list[Saved]:
    """The newest checkpoints among the files that were written from the time `since` on."""
    files = [(copy.stat().st_mtime, real, copy) for real, copy in scratch.written().items()]
    found: list[Saved] = []
    for changed, real, copy in sorted(files, reverse=True):
        if changed >= since and len(found) < MOST_LOADED:
            found += _load(real, copy, writer_of(real, scratch))
    return found


def writer_of(real: Path, scratch: Scratch) -> Span | None:
    sites = (scratch.writers.get(path) for path in (real, real.with_suffix(""), *real.parents))
    return next((site.span for site in sites if site), None)


def _load(real: Path, copy: Path, span: Span | None) -> Iterator[Saved]:
    try:
        if any(load(copy) for load in _loaders()):
            yield Saved(real, span)
    except UncheckableError as reason:
        yield Saved(real, span, unchecked=str(reason))
    except Exception as error:
        words = (
            str(error).replace(str(copy), str(real)).strip().partition("\n")[0].partition(". ")[0]
        )
        yield Saved(real, span, error=f"{type(error).__name__}: {words}")


def _loaders() -> Iterator[Callable[[Path], bool]]:
    yield _load_plain
    yield from (framework.load_back for framework in imported().values())
    yield _refuse_pickle


def _load_plain(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(10)
    if file.suffix == ".safetensors" or _SAFETENSORS_START.fullmatch(start):
        with safe_open(file, "numpy") as opened:
            is_ours = "nnvet" in (opened.metadata() or {})
        if is_ours:
            checkpoint_file.read(file)
    elif file.suffix == ".npz":
        _load_arrays(file)
    elif file.suffix in (".h5", ".hdf5") and (h5py := sys.modules.get("h5py")):
        with h5py.File(file) as opened:
            opened.visititems(_read)
    else:
        return False
    return True


def _read(name: str, part: Any) -> None:
    if hasattr(part, "dtype"):
        part[()]


def _load_arrays(file: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            try:
                np.lib.format.read_array(archive.open(name), allow_pickle=False)
            except ValueError as error:
                if "allow_pickle" in str(error):
                    raise UncheckableError("it holds Python objects") from error
                raise


def _refuse_pickle(file: Path) -> bool:
    if file.suffix in (".pkl", ".pickle", ".joblib"):
        raise UncheckableError("it is a pickle, which can run code")
    return False
