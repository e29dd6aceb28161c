"""Follows the script into its children and theirs, and to the end of each."""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnvet.hooks.imports import before_import, when_imported
from nnvet.hooks.patches import Function, Patches
from nnvet.runner.processes.commands import Commands, Orders, starts_loader_worker
from nnvet.runner.shadows import give_way_to

if TYPE_CHECKING:
    from nnvet.runner.processes.child import Child
    from nnvet.runner.session import Session

# The modules of the loops in which a pool's workers take tasks from their first argument.
_POOLS = ("multiprocessing.pool", "concurrent.futures.process", "loky.process_executor")
_LOADER = "torch.utils.data._utils.worker"


class Descent:
    def __init__(self, orders: Callable[[], Orders], session: "Session | None" = None) -> None:
        """`orders` is called as a child is about to start. A new Python has no session yet."""
        self.patches = Patches()
        self._orders = orders
        self._session = session
        self._child: Child | None = None  # this process, if it is a child and is watched
        self._name = _name_of_script()
        Commands(self.patches, orders, self._not_checked)
        if hasattr(os, "fork"):
            self.patches.wrap(os, "fork", self._forking)
        self.patches.on_undo(when_imported("multiprocessing.process", self._follow_processes))

    def watch(self) -> "Session":
        if self._session is None:
            from nnvet.runner.processes.child import new_session

            self._session = new_session(self._orders())
            self._session.start()
            self._adopt(self._session, self._orders())
        return self._session

    def leave(self, error: BaseException | None) -> None:
        """This process's work has ended, by `error` if there is one."""
        if self._child is not None:
            self._child.leave(error)

    def _adopt(self, session: "Session", orders: Orders) -> None:
        from nnvet.runner.processes.child import Child

        with session.record.shield("processes"):
            self._child = Child(session, orders, lambda: self._name)

    def _not_checked(self, name: str, why: str) -> None:
        self.watch().record.not_checked(name, why)

    def _forking(self, original: Function) -> Function:
        def fork() -> Any:
            session, orders = self._session, None
            with suppress(Exception):
                if session and not starts_loader_worker():
                    # Now, for the child could wait for ever on a lock that another thread holds.
                    import nnvet.runner.processes.child  # noqa: F401

                    orders = self._orders()
            if pid := original():
                return pid
            self._child, self._name = None, "fork"
            if session and orders:
                self._adopt(session, orders)
            return pid

        return fork

    def _follow_processes(self) -> None:
        def around(original: Function) -> Function:
            def _bootstrap(process: Any, *args: Any, **kwargs: Any) -> Any:
                with suppress(Exception):
                    self._prepare(process)
                return original(process, *args, **kwargs)

            return _bootstrap

        self.patches.wrap(sys.modules["multiprocessing.process"].BaseProcess, "_bootstrap", around)

    def _prepare(self, process: Any) -> None:
        self._name, run = process.name, process.run
        home = getattr(getattr(process, "_target", None), "__module__", None) or ""
        if home == _LOADER:  # a fork server did not know whom it forked for
            if self._child is not None:
                self._child.dismiss()
            return
        if home.endswith(_POOLS):
            self._follow_tasks(process._args[0])

        def run_to_the_end() -> None:
            try:
                run()
            except BaseException as error:
                self.leave(error)
                if self._child is not None:
                    self._child.pass_on(error)
                raise
            self.leave(None)

        process.run = run_to_the_end

    def _follow_tasks(self, queue: Any) -> None:
        take = queue.get

        def watched(function: Function) -> Function:
            def task(*args: Any, **kwargs: Any) -> Any:
                # The task itself may be the first to import a framework.
                try:
                    if self._child is not None:
                        self._child.begin_task()
                    return function(*args, **kwargs)
                except BaseException as error:
                    if self._child is not None:
                        self._child.fail_task(error)
                    raise
                finally:
                    if self._child is not None:
                        self._child.end_task()

            return task

        def get(*args: Any, **kwargs: Any) -> Any:
            item = take(*args, **kwargs)
            if isinstance(item, tuple):
                return (*item[:2], watched(item[2]), *item[3:])
            if hasattr(item, "fn"):
                item.fn = watched(item.fn)
            return item

        queue.get = get


def _name_of_script() -> str:
    words = sys.orig_argv
    if sys.argv[0] == "-m":  # until `runpy` has found the module
        return words[-len(sys.argv)].removeprefix("-m")
    return Path(sys.argv[0]).name


def begin(orders: Orders) -> None:
    """In a new Python, before its script. Nothing more is loaded until a framework is."""
    descent = Descent(lambda: orders)
    for framework in orders["frameworks"]:
        descent.patches.on_undo(before_import(framework, descent.watch))
    when_imported("nnvet.cli", descent.patches.undo)  # which has a watch and a report of its own
    atexit.register(lambda: descent.leave(getattr(sys, "last_value", None)))
    # Python has yet to fill in `sys.path[0]`, and `multiprocessing` will bring the parent's.
    script = Path(os.path.realpath(sys.argv[0]))
    folders = [str(script), str(script.parent), orders["first_on_path"]]
    give_way_to(folders, sys.path)
