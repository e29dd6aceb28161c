"""For a comparison, puts the work that Keras does inside `fit` at the lines that asked for it."""

from typing import Any

import keras

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.trace.backends import is_compiling
from nnvet.adapters.taps import Listener
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.source.frames import current_site
from nnvet.source.standins import call_from


def attach(listener: Listener, patches: Patches) -> None:
    def placed(proceed: Proceed, worker: Any, /, *args: Any, **kwargs: Any) -> None:
        site = None if isinstance(worker, keras.Model) else listener.built_at(worker)
        if site and not is_compiling() and not current_site().direct:
            call_from(site, proceed, worker, *args, **kwargs)

    for owner in (keras.Layer, keras.Operation, keras.Loss):
        patches.wrap(owner, "__call__", listener.hook(placed))
    patches.wrap(_compat.BaseOptimizer, "apply", listener.hook(placed))
