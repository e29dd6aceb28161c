"""The first that a child Python runs. It restores the environment, and has the child watched.

Any Python may come here, of any version and with no nnvet installed.
"""

# ruff: noqa: PTH100, PTH118, PTH120, PTH123
import os
import sys


class _Unwatched:
    """Tells the parent if this Python imports a framework."""

    def __init__(self, orders):  # type: (_Unwatched, dict[str, str]) -> None
        self._orders = orders

    def find_spec(self, name, *_):  # type: (_Unwatched, str, *object) -> None
        board = self._orders["board"]
        if name in self._orders["frameworks"] and os.access(board, os.W_OK):
            with open(os.path.join(board, str(os.getpid()) + ".foreign"), "wb") as note:
                note.write(os.fsencode(sys.executable))


def _take_orders():  # type: () -> str
    home = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != home]
    entries = [one for one in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if one != home]
    if entries:
        os.environ["PYTHONPATH"] = os.pathsep.join(entries)
    return os.environ.pop("NNVET_ORDERS", "")


def _follow(text):  # type: (str) -> None
    loaded = set(sys.modules)
    import json

    orders = json.loads(text)
    if orders["prefix"] != sys.prefix:
        for name in set(sys.modules) - loaded:  # the script may have a json.py of its own
            del sys.modules[name]
        sys.meta_path.insert(0, _Unwatched(orders))
        return
    sys.path.insert(0, os.path.abspath(os.path.join(__file__, *[os.pardir] * 5)))
    try:
        import nnvet  # noqa: F401
    finally:
        del sys.path[0]
    from nnvet.runner.processes.descent import begin

    begin(orders)


def _start():  # type: () -> None
    text, own = _take_orders(), sys.modules.pop(__name__)
    try:
        __import__(__name__)  # the one that this stood in front of
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)
    if text and sys.version_info[0] > 2:
        _follow(text)


_start()
