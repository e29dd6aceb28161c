"""Saves the batch and the weights of a step that went wrong."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from nnvet.model.events import NonFinite
from nnvet.own_folder import own_folder

FORMAT_VERSION = "1"
MOST_BYTES = 4 << 30  # a file that nobody asked for must not fill the disk

Writer = Callable[[Mapping[str, Any], Path, dict[str, str]], None]


def _write_numpy(arrays: Mapping[str, Any], file: Path, metadata: dict[str, str]) -> None:
    save_file({name: np.array(one, order="C") for name, one in arrays.items()}, file, metadata)


def _as_pairs(array: Any) -> Any:
    """Takes NumPy's arrays and PyTorch's tensors alike."""
    pairs = array.real[..., None][..., [0, 0]]
    pairs[..., 1] = array.imag
    return pairs


def save_snapshot(
    event: NonFinite, arrays: Mapping[str, Any], write: Writer = _write_numpy
) -> None:
    """Write `arrays`, unless they are too large, and tell `event` where they are."""
    if not arrays or sum(array.nbytes for array in arrays.values()) > MOST_BYTES:
        return
    file = own_folder() / f"step-{event.step}-{os.getpid()}.safetensors"
    metadata = {"nnvet_snapshot": FORMAT_VERSION, "step": str(event.step), "phase": event.phase}
    # safetensors has no complex128, so each such number is written as two along a last axis.
    pairs = {name: _as_pairs(one) for name, one in arrays.items() if "complex128" in str(one.dtype)}
    if pairs:
        metadata["complex128"] = json.dumps(list(pairs))
    write({**arrays, **pairs}, file, metadata)
    event.details = {**event.details, "saved": str(file)}
