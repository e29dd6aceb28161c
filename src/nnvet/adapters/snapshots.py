"""Saves the batch and the weights of a step that went wrong."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from nnvet.model.events import NonFinite
from nnvet.own_folder import own_folder

FORMAT_VERSION = "1"
MOST_BYTES = 4 << 30

Writer = Callable[[Mapping[str, Any], Path, dict[str, str]], None]


def _write_numpy(arrays: Mapping[str, Any], file: Path, metadata: dict[str, str]) -> None:
    save_file({name: np.array(one, order="C") for name, one in arrays.items()}, file, metadata)


def save_snapshot(
    event: NonFinite, arrays: Mapping[str, Any], write: Writer = _write_numpy
) -> None:
    """Write `arrays`, unless they are too large, and tell `event` where they are."""
    if not arrays or sum(array.nbytes for array in arrays.values()) > MOST_BYTES:
        return
    file = own_folder() / f"step-{event.step}-{os.getpid()}.safetensors"
    metadata = {"nnvet_snapshot": FORMAT_VERSION, "step": str(event.step), "phase": event.phase}
    write(arrays, file, metadata)
    event.details = {**event.details, "saved": str(file)}
