"""Writes what a bug report needs: a short script, its inputs, the errors and the versions."""

import inspect
import platform
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from nnvet.analysis.trees import path_text
from nnvet.model.errors import InputError
from nnvet.model.findings import Report
from nnvet.report import json_format, terminal
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.faults import Fault
from nnvet.tools.equivariance.symmetry.groups import Family

_FILES = ("repro.py", "original.py", "inputs.npz", "report.txt", "report.json")
_HEAD = """\
import sys
from pathlib import Path

sys.path.append({folder!r})  # for what original.py imports
from original import {build} as build
"""
_WHOLE_MODEL = """
import nnvet

nnvet.assert_equivariant(build, group={group!r}, inputs={inputs!r}, outputs={outputs!r})
"""
_ONE_LAYER = """
import numpy as np
import {package}

model, _ = build()
layer = {source}
saved = np.load(Path(__file__).with_name("inputs.npz"))


def run(name):
    result = layer(*[{maker}(saved[f"{{name}} {{n}}"]) for n in range({count})])
    return np.ravel((result[0] if isinstance(result, tuple | list) else result).tolist())


# The layer's inputs for x and for a.x, and then for both after g. However an equivariant layer's
# output transforms under g, it keeps its inner products.
before, after = np.stack([run("x"), run("a.x")]), np.stack([run("g.x"), run("g.a.x")])
error = abs(before @ before.T - after @ after.T).max() / abs(before @ before.T).max()
assert error < 1e-5, f"the inner products changed by {{error:.2g}}"
"""


@dataclass(frozen=True)
class Repro:
    folder: Path
    source: Path
    build: str

    @classmethod
    def checked(cls, folder: Path, build: Callable[..., Any] | None, group: object) -> "Repro":
        """Refuses before any long work."""
        is_named = inspect.isfunction(build) and build.__qualname__.isidentifier()
        source = Path(inspect.getfile(build)) if build and is_named else None
        if build is None or source is None or not source.is_file() or not isinstance(group, str):
            raise InputError(
                "a repro needs a named group, and a build function at a file's top level"
            )
        if taken := [name for name in _FILES if (folder / name).exists()]:
            raise InputError(f"{folder} already holds {taken[0]}: choose another folder")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
        return cls(folder, source, build.__name__)

    def write(self, report: Report, faults: list[Fault], bench: Bench, **description: Any) -> None:
        subject = bench.subject
        script = _HEAD.format(folder=str(self.source.parent), build=self.build)
        fault = faults[0] if faults else None
        layer = fault.isolated if fault and fault.breach else None
        # The short script knows inner products only, and runs the layer as `build` leaves it.
        is_plain = fault and fault.breach and fault.breach.family is not Family.TRANSLATION
        if layer and is_plain and not any(map(layer.settings.get, ("shaken", "other_mode"))):
            runs = zip(("x", "a.x", "g.x", "g.a.x"), layer.inputs, strict=True)
            arrays = {f"{name} {n}": one for name, run in runs for n, one in enumerate(run)}
            script += _ONE_LAYER.format(
                package=subject.packages[0],
                maker=subject.array_maker,
                source=layer.source,
                count=len(layer.inputs[0]),
            )
        else:
            arrays = {path_text("input", path): array for path, array in bench.inputs.items()}
            script += _WHOLE_MODEL.format(**description)
        dtype = np.float64 if subject.dtype == "float64" else np.float32
        stored: dict[str, Any] = {
            k: a.astype(dtype) if a.dtype.kind == "f" else a for k, a in arrays.items()
        }
        np.savez(self.folder / "inputs.npz", **stored)
        shutil.copyfile(self.source, self.folder / "original.py")
        versions = "\n".join(_versions("nnvet", "numpy", *subject.packages))
        for name, text in (
            ("repro.py", script),
            ("report.txt", f"{terminal.render(report)}\n{versions}\n"),
            ("report.json", json_format.render(report)),
        ):
            (self.folder / name).write_text(text, encoding="utf-8")


def _versions(*packages: str) -> list[str]:
    found = [
        f"{name} {one.version}" for name in packages for one in metadata.distributions(name=name)
    ]
    return [f"Python {platform.python_version()} on {platform.platform()}", *dict.fromkeys(found)]
