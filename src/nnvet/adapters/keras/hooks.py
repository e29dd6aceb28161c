"""Wraps Keras's methods, for the watching thread alone."""

import threading
from collections.abc import Callable
from typing import Any

from nnvet.adapters.keras.backends import is_compiling
from nnvet.adapters.patches import Function, Patches
from nnvet.model.record import Record

CHECK = "keras"


class Hooks:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.patches = Patches()
        # Whether a model is running whose insides are of no interest. A back end may know more.
        self.is_idle: Callable[[], bool] = is_compiling
        self._thread = threading.get_ident()

    def around(self, owner: Any, name: str, around: Function, may_idle: bool = False) -> None:
        """Route calls through `around(original, *args, **kwargs)`."""
        stands_by = self.is_idle if may_idle else is_compiling

        def make(original: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                if stands_by() or threading.get_ident() != self._thread:
                    return original(*args, **kwargs)
                return around(original, *args, **kwargs)

            return wrapper

        with self.record.shield(f"{CHECK}-{name.strip('_')}"):
            self.patches.wrap(owner, name, make)

    def after(self, owner: Any, name: str, seen: Function) -> None:
        """Call `seen` with the same arguments, once a call has succeeded."""

        def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            with self.record.shield(CHECK):
                seen(*args, **kwargs)
            return result

        self.around(owner, name, around)
