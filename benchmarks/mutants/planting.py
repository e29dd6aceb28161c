"""Plants one mistake after another in a subject, and keeps those that crash."""

import gc
import importlib
import os
import random
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from mistakes import Row, candidates
from projects import forked, project_of, python, write

HERE = Path(__file__).resolve().parent


@contextmanager
def scratch_project() -> Iterator[Path]:
    os.environ.update(OMP_NUM_THREADS="1", PYTHONDONTWRITEBYTECODE="1", NO_COLOR="1")
    sys.dont_write_bytecode = True  # a cached file could hide an edit of the same length
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = os.environ["TMPDIR"] = scratch  # PyG leaves a file at every run
        yield Path(scratch, "project").resolve()


def within(row: Row, file: str, line: int) -> bool:
    return bool(file == row["file"] and row["first"] <= line <= row["last"])


def warmed(subject: Path, folder: Path) -> tuple[dict[str, str], Row]:
    """Import what the subject imports, once for all forks. Returns its files and a healthy run."""
    driver = subject.read_text(encoding="utf-8")
    exec(re.split(r"(?m)^(?=\w.*seed)", driver)[0], {})  # all that comes before its seed
    files = project_of(driver)
    healthy = forked(partial(python, traced=True), write(files, folder)) or {"error": "it died"}
    if healthy["error"]:
        raise RuntimeError(f"{subject.stem} fails with no mutation: {healthy['error']}")
    for name in healthy["modules"]:
        with suppress(Exception):
            importlib.import_module(name)
    gc.freeze()  # or each fork copies every page at its first collection
    return files, healthy


def planted(
    files: dict[str, str], healthy: Row, folder: Path, count: int, seed: str
) -> Iterator[Row]:
    """Each is in `folder` as it is given. `skipped` counts those that the cap has left out."""
    made = near_ones = skipped = 0
    for row in candidates(files, healthy["scopes"], random.Random(seed)):
        mutant = files | {row["file"]: row["code"]}
        run = forked(partial(python, healthy["cpu_s"]), write(mutant, folder))
        if not run or not run["stack"]:
            continue
        near = within(row, *run["stack"][-1])
        if near and near_ones >= count // 4:
            skipped += 1
            continue
        made, near_ones = made + 1, near_ones + near
        yield row | {"near": near, "skipped": skipped, "error": run["error"], "stack": run["stack"]}
        if made == count:
            return
