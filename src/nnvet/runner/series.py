"""Several watches in one process: the tests of a suite, or the cells of a notebook."""

from collections.abc import Callable
from contextlib import suppress

from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Patches
from nnvet.runner.session import Session


class Series:
    """A model outlives one watch, so the lines that build its layers are noted all along."""

    def __init__(self) -> None:
        self._patches = Patches()
        self._hand_over: Callable[[], None] = lambda: None
        self._patches.on_undo(when_imported("torch", self._attach))

    def _attach(self) -> None:
        # A PyTorch that nnvet cannot work with is reported by each watch, as not checked.
        with suppress(Exception):
            from nnvet.adapters.torch.hooks.construction_sites import ConstructionSites

            self._hand_over = ConstructionSites(self._patches).hand_over

    def start(self, session: Session) -> None:
        session.start()
        with session.record.shield("earlier-layers"):
            self._hand_over()

    def close(self) -> None:
        self._patches.undo()
