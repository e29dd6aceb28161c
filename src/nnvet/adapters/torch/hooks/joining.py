"""The moment at which this process becomes a rank."""

from collections.abc import Callable
from typing import Any

import torch

from nnvet.adapters.torch import _compat
from nnvet.hooks.patches import Function, Patches


def when_joined(patches: Patches, callback: Callable[[], None]) -> None:
    """Call `callback` whenever the default process group is set up, and now if it is already."""
    if not torch.distributed.is_available():
        return

    def around(original: Function) -> Function:
        def set_default(group: Any) -> None:
            original(group)
            if group is not None:
                callback()

        return set_default

    patches.wrap(torch.distributed.distributed_c10d, _compat.SET_DEFAULT_GROUP, around)
    if torch.distributed.is_initialized():
        callback()
