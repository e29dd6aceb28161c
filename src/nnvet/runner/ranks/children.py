"""Watches the ranks that a script starts itself: by fork, by spawn or as a new command."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nnvet.adapters.imports import when_imported
from nnvet.adapters.patches import Function, Patches
from nnvet.model.events import Joined
from nnvet.model.record import Options
from nnvet.runner.session import Session, Stopped

_IN_CHILD = "nnvet.runner.ranks"
_RANK_VARIABLES = ("RANK", "LOCAL_RANK")


@dataclass(frozen=True)
class Orders:
    """All that a child needs. It is watched from the moment that it joins a process group."""

    folder: Path  # for the ranks' parts
    options: Options
    project: Path

    def as_word(self) -> str:
        return json.dumps([str(self.folder), asdict(self.options), str(self.project)])

    @classmethod
    def from_word(cls, word: str) -> "Orders":
        folder, options, project = json.loads(word)
        return cls(Path(folder), Options(**options), Path(project))


class Children:
    def __init__(self, orders: Orders, session: Session | None) -> None:
        self._orders = orders
        self._session = session
        self._parent = os.getpid() if session else None
        self._leave: Callable[[bool], None] | None = None
        self._leaver: int | None = None  # a fork of a rank, such as a loader's worker, is no rank
        self.patches = Patches()
        if session is not None:
            session.record.listen(Joined, self._join)
        for module, patch in (
            ("multiprocessing.process", self._follow_processes),
            ("multiprocessing.spawn", self._follow_spawning),
            ("subprocess", self._follow_commands),
        ):
            self.patches.on_undo(when_imported(module, patch))

    def watch_from_now(self) -> None:
        if self._session is None:
            self._session = Session(self._orders.options, self._orders.project)
            self._session.record.listen(Joined, self._join)
            self._session.start()

    def _join(self, event: Joined) -> None:
        if os.getpid() in (self._parent, self._leaver):
            return
        from nnvet.runner.ranks.board import Board
        from nnvet.runner.ranks.member import Member

        session, self._leaver = self._session, os.getpid()
        assert session is not None
        session.forget_findings()
        board = Board(self._orders.folder)
        member = Member(session, board, str(os.getpid()), event.rank, event.size)
        self._leave = lambda failed: member.leave(session.finish(not failed), failed)

    def leave(self, error: BaseException | None) -> None:
        """The child's work has ended, by `error` if there is one."""
        if self._leave is None or self._session is None or self._leaver != os.getpid():
            return
        leave, self._leave = self._leave, None
        if isinstance(error, SystemExit):
            # PyTorch passes the error on to the parent as text, and exits.
            error = (error.__context__ or error) if error.code else None
        if isinstance(error, Exception):
            self._session.crashed(error)
        leave(error is not None)

    @contextmanager
    def leaving(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.leave(error)
            if isinstance(error, Stopped):
                raise SystemExit(1) from None
            raise
        self.leave(None)

    def _follow_processes(self) -> None:
        def around(original: Function) -> Function:
            def bootstrap(process: Any, *args: Any, **kwargs: Any) -> Any:
                process.run = self.leaving()(process.run)
                return original(process, *args, **kwargs)

            return bootstrap

        self.patches.wrap(sys.modules["multiprocessing.process"].BaseProcess, "_bootstrap", around)

    def _follow_spawning(self) -> None:
        def around(original: Function) -> Function:
            return lambda name: {**original(name), _IN_CHILD: _Stowaway(self._orders)}

        self.patches.wrap(sys.modules["multiprocessing.spawn"], "get_preparation_data", around)

    def _follow_commands(self) -> None:
        def around(original: Function) -> Function:
            def start(process: Any, args: Any, *rest: Any, **options: Any) -> None:
                command = _under_nnvet(args, options.get("env") or {}, self._orders)
                original(process, command, *rest, **options)
                process.args = args

            return start

        self.patches.wrap(sys.modules["subprocess"].Popen, "__init__", around)


@dataclass(frozen=True)
class _Stowaway:
    """Travels with what `multiprocessing` sends to a new interpreter, which unpickles it first."""

    orders: Orders

    def __reduce__(self) -> tuple[Callable[[Orders], None], tuple[Orders]]:
        return _wait_for_group, (self.orders,)


def _wait_for_group(orders: Orders) -> None:
    children = Children(orders, None)

    def listen() -> None:
        from nnvet.adapters.torch.joining import when_joined

        when_joined(children.patches, children.watch_from_now)

    when_imported("torch", listen)


def _under_nnvet(command: Any, env: Any, orders: Orders) -> Any:
    """Lightning and torchrun start a rank as `python [-u] script`, with its number in `env`."""
    is_rank = any(env.get(name) not in (None, os.environ.get(name)) for name in _RANK_VARIABLES)
    if not is_rank or not isinstance(command, list | tuple) or len(command) < 2:
        return command
    python, *words = map(str, command)
    flags = [words.pop(0)] if words[0] == "-u" else []
    is_plain = words and (not words[0].startswith("-") or words[0] == "-m")
    if python != sys.executable or not is_plain or words[:2] == ["-m", "nnvet"]:
        return command
    return [python, *flags, "-m", _IN_CHILD, orders.as_word(), *words]
