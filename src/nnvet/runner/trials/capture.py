"""Orders trials of a script, and decides how each is started.

The first has no library loaded, as under `nnvet run`. Later ones are forked from a server that has
imported what the earlier ones did, once an unchanged run from there has agreed with the first.
"""

import os
import signal
import subprocess
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, cast

import psutil

from nnvet.config import Config, load_config
from nnvet.engine.capture import TIME_LIMIT_S, Capture, run
from nnvet.engine.sandbox import Sandbox
from nnvet.model.changes import Change, EditSource, SetSetting
from nnvet.runner.script import Target
from nnvet.runner.trials import orders
from nnvet.runner.trials.orders import Order, ScriptOutcome, Settings
from nnvet.runner.trials.preloading import Import, Needs, Variables
from nnvet.runner.trials.server import CAN_FORK, Server, ServerLostError, python_running
from nnvet.source.edits import edited_content

NO_LIMIT_S = 40 * 86_400.0  # about the longest that a timer can wait on Windows
# A trial stops itself at its limit. It is killed if native code keeps it from doing so.
_GRACE_S = 3.0
_START_S = 30.0  # for a new Python to get as far as the script, on a slow shared disk
# A warm run that takes this many times as long as the first is stuck.
_PATIENCE = 3
_MOST_PRINTED = 1 << 22  # bytes from the end of each stream; an edit may print for ever


@dataclass(frozen=True)
class _Result:
    outcome: ScriptOutcome
    needs: Needs | None  # None if it was killed


class ScriptCapture(Capture):
    """Call `require_fence` first, and close it after use. Trials may run from several threads.

    `settings` are those of a run without changes. `writable` folders are really written to.
    With the `imports` of an earlier outcome the first trial is forked too, and it is for the
    caller to hold it against that outcome.
    """

    def __init__(
        self,
        target: Target,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        config: Config | None = None,
        settings: Settings | None = None,
        seconds: float = TIME_LIMIT_S,
        writable: Sequence[Path] = (),
        imports: Sequence[Import] = (),
    ) -> None:
        self.target, self.settings, self.seconds = target, settings or Settings(), seconds
        self.folder = folder or Path.cwd()
        self._environment = dict(os.environ if environment is None else environment)
        home = self.folder if target.is_module else (self.folder / target.name).resolve().parent
        self._new_sandbox = partial(Sandbox.of, config or load_config(home), writable)
        self._servers = ExitStack()  # one that was replaced may still have trials running
        self._server: Server | None = None
        self._lock = threading.RLock()  # over the choice of server, and its imports
        self._first: _Result | None = None
        self._is_warm: bool | None = bool(imports) or None  # None until it has been tried
        self._is_learning = True
        self._preloaded: list[Import] = []
        self._wanted = {one.module: one for one in imports}
        self._varying: set[str] = set()  # variables that differ in any case, such as a free port
        self._is_closed = False
        self._again: list[ScriptOutcome] = []  # further unchanged runs

    def run(self, *changes: Change, seconds: float | None = None) -> ScriptOutcome:
        return cast(ScriptOutcome, run(self, *changes, seconds=seconds))

    def run_each(
        self, trials: Iterable[Sequence[Change]], seconds: float | None = None
    ) -> Iterator[ScriptOutcome]:
        """The outcomes in order. `trials` is read no further ahead than can run at once."""
        workers = self.workers
        pool = ThreadPoolExecutor(workers)
        running: deque[Future[ScriptOutcome]] = deque()
        try:
            for changes in trials:
                running.append(pool.submit(self.run, *changes, seconds=seconds))
                if len(running) == workers:
                    yield running.popleft().result()
            yield from (one.result() for one in running)
        finally:
            pool.shutdown(wait=False)  # `close` ends what still runs

    @cached_property
    def workers(self) -> int:
        """How many trials fit on the machine at once. People size a batch to fill their device."""
        self.run()
        needs = self._first.needs if self._first else None
        if needs is None or needs.has_device or not CAN_FORK:
            return 1
        fitting = psutil.virtual_memory().available // (2 * needs.memory_bytes)  # it was no peak
        return int(max(1, min(len(os.sched_getaffinity(0)), fitting)))

    @property
    def is_repeatable(self) -> bool:
        """Whether two unchanged runs print the same, end alike, and have the same findings."""
        return _trace_of(self.run()) == _trace_of(self.again)

    @property
    def again(self) -> ScriptOutcome:
        """A second unchanged run. What differs from the first is noise."""
        self.run()
        with self._lock:
            self._warm_up()
            if not self._again:
                self._again.append(self._run({}, self.settings, self.seconds).outcome)
        return self._again[0]

    def execute(self, changes: Sequence[Change], seconds: float) -> ScriptOutcome:
        settings = _changed(self.settings, changes)
        edits = [one for one in (*self.target.edits, *changes) if isinstance(one, EditSource)]
        contents = _contents(edits, self.folder)
        if self._first is None:
            self._preload()
            self._first = self._run(contents, settings, seconds)
            self._learn(self._first)
            return self._first.outcome
        if not _is_fresh(settings):
            self._warm_up()
        result = self._run(contents, settings, seconds)
        if self._is_warm and not _is_fresh(settings):
            if self._other_variables(result):  # which the libraries were imported without
                return self._run(contents, replace(settings, is_fresh=True), seconds).outcome
            self._learn(result)
        return result.outcome

    def _warm_up(self) -> None:
        with self._lock:
            if self._is_warm is None:
                self._is_warm = not _is_fresh(self.settings) and self._try_warm()
            elif self._is_warm:
                self._preload()

    def _try_warm(self) -> bool:
        """An import may have effects that a fork loses, or depend on what the script did before."""
        first = self.run()
        self._preload()
        seconds = min(self.seconds, _PATIENCE * first.seconds + _GRACE_S)
        result = self._run({}, self.settings, seconds)
        warm, self._varying = result.outcome, self._other_variables(result)
        if _trace_of(warm) == _trace_of(first):
            self._again.append(warm)
            return True
        cold = self._run({}, replace(self.settings, is_fresh=True), self.seconds).outcome
        self._again.append(cold)
        if _trace_of(cold) != _trace_of(first) and _end_of(warm) in map(_end_of, (first, cold)):
            return True  # the script itself varies
        self._server, self._preloaded = None, []
        return False

    def _learn(self, result: _Result) -> None:
        with self._lock:
            if self._is_learning and result.needs:
                self._wanted |= {one.module: one for one in result.needs.imports}

    def _preload(self) -> None:
        """After an import that makes a fork unsafe, a new server stops short of it."""
        imports, self._wanted = list(self._wanted.values()), {}
        if not imports:
            return
        try:
            unsafe = self._current_server().preload(imports, self.seconds + _START_S)
        except (ServerLostError, TimeoutError):
            unsafe = imports[0].module
        names = [one.module for one in imports]
        self._preloaded += imports[: names.index(unsafe)] if unsafe else imports
        if unsafe:
            self._server, self._is_learning = None, False

    def _current_server(self) -> Server:
        with self._lock:
            self._require_open()
            if self._server is None:
                sandbox = self._servers.enter_context(self._new_sandbox())
                self._server = Server(sandbox, self.folder, self._environment)
                self._servers.callback(self._server.close)
                if self._preloaded:
                    with suppress(ServerLostError, TimeoutError):  # its first trial will tell
                        self._server.preload(self._preloaded, self.seconds + _START_S)
            return self._server

    def _other_variables(self, result: _Result) -> set[str]:
        """Those that a trial set otherwise than the first, and so than the server did."""
        if not (result.needs and self._first and self._first.needs):
            return set()
        here, first = result.needs.variables, self._first.needs.variables
        names = result.needs.own | (here.keys() & first.keys())
        if not (result.outcome.error or result.outcome.is_stopped):  # or it did not get that far
            names |= self._first.needs.own
        return {name for name in names if here.get(name) != first.get(name)} - self._varying

    def _run(self, contents: Mapping[Path, bytes], settings: Settings, seconds: float) -> _Result:
        order = Order(self.target, settings, seconds)
        if _is_fresh(settings):
            return self._run_fresh(order, contents)
        server = self._current_server()
        with suppress(ServerLostError):
            result = _carry_out(order, contents, server.sandbox, server.run)
            if server is self._server:  # or it had turned unsafe, perhaps before the fork
                return result
        with self._lock:
            if server is self._server:
                self._server = None
        return self._run_fresh(order, contents)

    def _run_fresh(self, order: Order, contents: Mapping[Path, bytes]) -> _Result:
        self._require_open()
        with self._new_sandbox() as sandbox:
            start = partial(self._spawn, sandbox, order.settings)
            return _carry_out(order, contents, sandbox, start)

    def _spawn(
        self, sandbox: Sandbox, settings: Settings, home: Path, seconds: float
    ) -> int | None:
        variables: Variables = {**self._environment, **settings.environment}
        with suppress(subprocess.TimeoutExpired), (home / orders.STDERR).open("ab") as log:
            return sandbox.run(
                [*python_running("nnvet.runner.trials.worker"), str(home)],
                env={name: value for name, value in variables.items() if value is not None},
                timeout=seconds + _START_S,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=None if settings.is_shown else subprocess.DEVNULL,
                stderr=None if settings.is_live else log,
            ).returncode
        return None

    def _require_open(self) -> None:
        if self._is_closed:
            raise ValueError("the capture is closed")

    def close(self) -> None:
        self._is_closed = True
        self._servers.close()  # at once, since a thread may hold the lock for a whole run
        with self._lock:
            self._servers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _is_fresh(settings: Settings) -> bool:
    return settings.is_fresh or settings.is_shown or bool(settings.environment) or not CAN_FORK


def _changed(settings: Settings, changes: Sequence[Change]) -> Settings:
    values: dict[str, Any] = {}
    for change in changes:
        if isinstance(change, SetSetting) and change.name in {f.name for f in fields(Settings)}:
            values[change.name] = change.value
        elif not isinstance(change, EditSource):
            raise ValueError(f"a script cannot be run with {change}")
    return replace(settings, **values)


def _contents(edits: Sequence[EditSource], folder: Path) -> dict[Path, bytes]:
    """Each edited file, by its real path."""
    by_file, contents = defaultdict(list), {}
    for edit in edits:
        by_file[(folder / edit.span.file).resolve()].append(edit)
    for file, own in by_file.items():
        contents[file] = edited_content(file.read_bytes(), own)
    return contents


def _carry_out(
    order: Order,
    contents: Mapping[Path, bytes],
    sandbox: Sandbox,
    start: Callable[[Path, float], int | None],
) -> _Result:
    view = sandbox.new_view(contents)
    try:
        orders.store(view.folder / orders.ORDER, order)
        began = time.monotonic()
        status = start(view.folder, order.seconds + _GRACE_S)
        outcome = orders.load(view.folder / orders.OUTCOME) or _without_word(status)
        outcome.seconds, outcome.held = time.monotonic() - began, sandbox.held()
        outcome.printed, outcome.stderr = (
            _tail(view.folder / name) for name in (orders.STDOUT, orders.STDERR)
        )
        if outcome.is_timed_out:
            outcome.error = "it ran out of time"
        needs = orders.load(view.folder / orders.NEEDS)
        outcome.imports = needs.imports if needs else ()
        return _Result(outcome, needs)
    finally:
        view.discard()


def _without_word(status: int | None) -> ScriptOutcome:
    """Of a process that was killed, or that replaced itself with another program."""
    if status is None:
        return ScriptOutcome(is_timed_out=True)
    error = f"killed: {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
    return ScriptOutcome(error if status else "", status=status)


def _tail(file: Path) -> str:
    with suppress(FileNotFoundError), file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - _MOST_PRINTED))
        return stream.read().decode(errors="replace")
    return ""


def _end_of(outcome: ScriptOutcome) -> object:
    """Not the error's words, which may hold an address or a random number."""
    frames = None if outcome.is_timed_out else outcome.frames
    return outcome.status, outcome.error_type, outcome.is_timed_out, frames


def _trace_of(outcome: ScriptOutcome) -> object:
    findings = outcome.report.findings if outcome.report else []
    if outcome.is_timed_out:  # how far it came is up to the clock
        return _end_of(outcome)
    return _end_of(outcome), outcome.printed, [(one.code, one.cause) for one in findings]
