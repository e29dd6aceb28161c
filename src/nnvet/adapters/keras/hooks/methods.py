"""Hooks Keras's methods, on the watched thread alone."""

from collections.abc import Callable
from typing import Any

from nnvet.adapters.keras.trace.backends import is_compiling
from nnvet.adapters.threads import NOTHING, Threads
from nnvet.hooks.around import Hooks, after
from nnvet.hooks.patches import Function, Patches
from nnvet.model.record import Record

CHECK = "keras"


class KerasHooks:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.patches = Patches()
        # Whether a model is running whose insides are of no interest. A back end may know more.
        self.is_idle: Callable[[], bool] = is_compiling
        self._hooks = Hooks(record)
        self._threads = Threads.of(record)

    def around(
        self, owner: Any, name: str, around: Function, doing: int = NOTHING, may_idle: bool = False
    ) -> None:
        """Hook `owner.name`. To call it is a sign of `doing` that."""
        with self.record.shield(f"{CHECK}-{name.strip('_')}"):
            self.patches.wrap(owner, name, self.maker(around, doing, may_idle))

    def after(self, owner: Any, name: str, seen: Function, doing: int = NOTHING) -> None:
        self.around(owner, name, after(seen), doing)

    def maker(
        self, around: Function, doing: int = NOTHING, may_idle: bool = False
    ) -> Callable[[Function], Function]:
        stands_by, claims = self.is_idle if may_idle else is_compiling, self._threads.claims
        return self._hooks.around(CHECK, around, lambda: not stands_by() and claims(doing))
