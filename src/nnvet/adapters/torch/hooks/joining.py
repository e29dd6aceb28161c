"""The moments at which this process becomes a rank, and stops being one."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from nnvet.adapters.torch import _compat
from nnvet.hooks.patches import Function, Patches


def when_joined(patches: Patches, callback: Callable[[], None], leave: Callable[[], None]) -> None:
    """Call `callback` whenever the default process group is set up, and now if it is already.

    Call `leave` before the script ends that group, unless it does so on account of an error.
    """
    if not torch.distributed.is_available():
        return

    def around(original: Function) -> Function:
        def set_default(group: Any) -> None:
            original(group)
            if group is not None:
                callback()

        return set_default

    def before(original: Function) -> Function:
        def destroy(group: Any = None) -> None:
            if group in (None, torch.distributed.group.WORLD) and sys.exception() is None:
                leave()
            original(group)

        return destroy

    patches.wrap(torch.distributed, "destroy_process_group", before)
    patches.wrap(torch.distributed.distributed_c10d, _compat.SET_DEFAULT_GROUP, around)
    if torch.distributed.is_initialized():
        callback()


def job_name() -> str:
    """From the place at which the ranks met."""
    store = _compat.default_store()
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    return str(getattr(store, "port", "") or getattr(store, "path", ""))
