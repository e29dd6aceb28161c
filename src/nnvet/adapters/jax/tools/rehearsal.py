"""Loads the checkpoints of JAX's libraries for `nnvet preflight`."""

import sys
from pathlib import Path

import numpy as np

from nnvet.hooks.patches import Patches
from nnvet.model.rehearsal import Rehearsal


def attach(rehearsal: Rehearsal, patches: Patches) -> None:
    """JAX has no loader and no trainer: the script's own loops are all there is to cut."""


def load_back(file: Path) -> bool:
    """Whether `file` is Flax's, Equinox's or part of Orbax's. Raises if that does not load."""
    flax, orbax = sys.modules.get("flax.serialization"), sys.modules.get("orbax.checkpoint")
    if flax and file.suffix == ".msgpack":
        flax.msgpack_restore(file.read_bytes())
    elif orbax and file.name == "_METADATA":
        orbax.PyTreeCheckpointer().restore(file.parent)
    else:
        return file.suffix == ".eqx" and _load_leaves(file)
    return True


def _load_leaves(file: Path) -> bool:
    """Equinox writes one `.npy` after another. Its manual puts a line of JSON before them."""
    with file.open("rb") as stream:
        if stream.peek(1).startswith(b"{"):
            stream.readline()
        if not stream.peek().startswith(np.lib.format.MAGIC_PREFIX):
            return False
        while stream.peek(1):
            np.lib.format.read_array(stream, allow_pickle=False)
    return True
