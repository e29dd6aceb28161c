"""The environment of a bisection's trial, whose Python writes go to a scratch folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from nnvet.experiments.sandbox.children import environment
from nnvet.experiments.sandbox.layout import Layout, download_caches


def staged_environment(
    folder: Path, writable: Sequence[Path], imported_first: Sequence[Path]
) -> dict[str, str]:
    layout = Layout(folder, [*(one.resolve() for one in writable), *download_caches()], [])
    layout.store()
    path = os.pathsep.join(filter(None, (*map(str, imported_first), os.environ.get("PYTHONPATH"))))
    return environment(layout, {"PYTHONPATH": path}, is_fenced=False)
