"""One checkpoint: a safetensors file with a JSON manifest and a checksum."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nnvet.adapters.state import imported_states
from nnvet.model.errors import InputError
from nnvet.project.refill import refill
from nnvet.project.state_tree import Arrays, Packer, Unpacker

VERSION = 1
# For the floats that NumPy lacks: the bits of the magnitude, and those of infinity.
_NARROW_FLOATS = {"bfloat16": (0x7FFF, 0x7F80), "float8_e5m2": (0x7F, 0x7C)}


class DamagedError(InputError):
    """The file is not what was written."""


@dataclass(frozen=True, eq=False)
class Checkpoint:
    state: Any = field(repr=False)
    stage: Any
    metrics: dict[str, Any]
    time: datetime
    path: Path
    _manifest: Mapping[str, Any] = field(repr=False)
    _arrays: Arrays = field(repr=False)

    def restore(self, state: Any = None) -> Any:
        """Resume: set the global random generators, and fill `state` with what was saved.

        `state` is built as the saved one was. Models, optimizers and generators in it are changed
        in place; numbers, arrays and JAX pytrees are not, so use the result.
        """
        frameworks = imported_states()
        # Copies, because an optimizer keeps and changes the very tensors that it is given.
        unpacker = Unpacker({key: array.copy() for key, array in self._arrays.items()})
        saved, generators = (unpacker.unpack(self._manifest[part]) for part in ("state", "random"))
        restored = refill(state, saved, "state", list(frameworks.values()))
        for name, framework in frameworks.items():
            if generators.get(name) is not None:
                framework.set_random_state(generators[name])
        return restored


@dataclass(frozen=True)
class Summary:
    """What decides whether a file is kept or resumed from. It is read without the state."""

    stage: Any  # as the manifest has it
    shapes: Mapping[str, tuple[int, ...]]  # of the state's floating-point arrays, by place
    non_finite: Mapping[str, str]  # "NaN" or "infinity", by place


def write(file: Path, state: Any, stage: Any, metrics: Mapping[str, Any]) -> None:
    packer = Packer()
    try:
        parts = {
            "state": state,
            "stage": _plain(stage),
            "metrics": _plain(metrics),
            "time": datetime.now(UTC),
            "random": {name: one.random_state() for name, one in imported_states().items()},
        }
        manifest = json.dumps({name: packer.pack(part, name) for name, part in parts.items()})
    except RecursionError as error:
        raise InputError("cannot save a state that contains itself") from error
    # As an array, because safetensors limits the size of its header.
    arrays = {**packer.arrays, "manifest": np.frombuffer(manifest.encode(), np.uint8)}
    version = str(VERSION)
    metadata = {
        "nnvet": version,
        "sha256": _checksum(version, arrays),
        "non-finite": json.dumps(_non_finite(_float_nodes(manifest), arrays.__getitem__)),
    }
    try:
        save_file(arrays, file, metadata)
    except SafetensorError as error:
        if number := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1]))) from error
        raise OSError(str(error)) from error


def read(file: Path) -> Checkpoint:
    try:
        with safe_open(file, "numpy") as opened:
            metadata = opened.metadata() or {}
            arrays = {key: opened.get_tensor(key) for key in opened.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError) as error:
        raise DamagedError(f"the checkpoint {file} is damaged: {error}") from error
    version = metadata.get("nnvet", "")
    if not version:
        raise DamagedError(f"the checkpoint {file} is damaged, or was not saved by nnvet")
    if metadata.get("sha256") != _checksum(version, arrays):
        raise DamagedError(f"the checkpoint {file} is damaged: its checksum does not match")
    if version != str(VERSION):
        raise InputError(f"{file} has format {version}; this nnvet reads {VERSION}, so update it")
    unpacker, manifest = Unpacker(arrays), json.loads(arrays["manifest"].tobytes())
    parts = {name: unpacker.unpack(node) for name, node in manifest.items() if name != "random"}
    return Checkpoint(path=file, _manifest=manifest, _arrays=arrays, **parts)


def summary_of(file: Path) -> Summary | None:
    """None if the file is damaged. Raises OSError if it cannot be read at present."""
    try:
        with safe_open(file, "numpy") as opened:
            manifest = opened.get_tensor("manifest").tobytes().decode()
            nodes = _float_nodes(manifest)
            noted = (opened.metadata() or {}).get("non-finite")
            non_finite = json.loads(noted) if noted else _non_finite(nodes, opened.get_tensor)
            stage = json.loads(manifest)["stage"]
            return Summary(stage, {node["key"]: tuple(node["shape"]) for node in nodes}, non_finite)
    except (SafetensorError, ValueError, KeyError, TypeError):
        return None


def _float_nodes(manifest: str) -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = []
    json.loads(manifest, object_hook=nodes.append)
    return [
        node
        for node in nodes
        if node.get("kind") == "array"
        and node["key"].startswith("state")
        and (node["dtype"] in _NARROW_FLOATS or np.dtype(node["stored"]).kind in "fc")
    ]


def _non_finite(nodes: list[dict[str, Any]], array_at: Callable[[str], Any]) -> dict[str, str]:
    found = {}
    for node in nodes:
        array = array_at(node["key"]).reshape(-1).view(node["stored"])
        if node["dtype"] in _NARROW_FLOATS:
            magnitude, infinity = _NARROW_FLOATS[node["dtype"]]
            largest = (array & magnitude).max(initial=0)
            if largest >= infinity:
                found[node["key"]] = "NaN" if largest > infinity else "infinity"
        elif not np.isfinite(array).all():
            found[node["key"]] = "NaN" if np.isnan(array).any() else "infinity"
    return found


def _checksum(version: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(version.encode())
    for key in sorted(arrays):
        digest.update(key.encode())
        digest.update(arrays[key].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _plain(thing: Any) -> Any:
    """With Python's numbers for every framework's scalars."""
    if isinstance(thing, Mapping):
        return {key: _plain(part) for key, part in thing.items()}
    if isinstance(thing, list):
        return list(map(_plain, thing))
    if getattr(thing, "shape", None) != ():
        return thing
    return thing.item() if hasattr(thing, "item") else thing.numpy().item()
