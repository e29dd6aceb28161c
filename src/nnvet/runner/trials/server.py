"""A process in a sandbox that holds the script's libraries, and forks for each trial.

A request is a line on its standard input, with a verb and a path. Each is answered, in any order,
by a line with the same path and a result. The server ends with its input.
"""

import gc
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from nnvet.engine.sandbox import Sandbox
from nnvet.runner.trials import orders
from nnvet.runner.trials.preloading import Import, preload

# Windows cannot fork, and macOS's system libraries do not survive it.
CAN_FORK = sys.platform == "linux"
_POLL_S = 0.003  # a small part of the quickest trial


def python_running(module: str) -> list[str]:
    """As for the `nnvet` command, the working folder is not on the path: it is the user's."""
    code = (
        "import os, sys; sys.flags.safe_path or sys.path.__setitem__(0, os.path.dirname("
        f"sys.executable)); from {module} import main; main()"
    )
    return [sys.executable, "-c", code]


class ServerLostError(Exception):
    """It has died, or was closed."""


class Server:
    """The tool's end of it. Any thread may call."""

    def __init__(self, sandbox: Sandbox, folder: Path, environment: Mapping[str, str]) -> None:
        self.sandbox = sandbox
        self._waiting: dict[str, Future[Any]] = {}
        self._lock, self._is_lost = threading.Lock(), False
        self._process = sandbox.start(
            python_running(__name__),
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the tool, which then closes it
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def run(self, home: Path, seconds: float) -> int | None:
        """The exit status of the trial in that view; None if it had to be killed."""
        status: int | None = self._ask("run", home, seconds).result()
        return status

    def preload(self, imports: list[Import], seconds: float) -> str:
        """As `preloading.preload`. One thread at a time."""
        orders.store(file := self.sandbox.folder / "imports", imports)
        unsafe: str = self._ask("preload", file, seconds).result(seconds)
        return unsafe

    def _ask(self, verb: str, path: Path, seconds: float) -> Future[Any]:
        answer: Future[Any] = Future()
        assert self._process.stdin
        with self._lock:
            if self._is_lost:
                raise ServerLostError
            self._waiting[str(path)] = answer
            with suppress(OSError, ValueError):  # the reader is about to tell
                self._process.stdin.write(_line(verb, str(path), seconds))
                self._process.stdin.flush()
        return answer

    def _read(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            path, result = json.loads(line)
            self._waiting.pop(path).set_result(result)
        with self._lock:
            self._is_lost = True
            for answer in self._waiting.values():
                answer.set_exception(ServerLostError())

    def close(self) -> None:
        from nnvet.engine.sandbox.supervisor import kill_descendants

        with self._process as process:
            assert process.stdin
            with self._lock, suppress(OSError):
                process.stdin.close()
            if self._waiting:  # it may be in the middle of an import
                kill_descendants(process.pid)
            self._reader.join()
        self.sandbox.close()


def _line(*words: object) -> bytes:
    return json.dumps(words).encode() + b"\n"


class _Loop:
    """It has one thread, which is all that a fork would keep."""

    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb", buffering=0)
        self._answers = os.fdopen(os.dup(1), "wb", buffering=0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._running: dict[int, tuple[str, float]] = {}  # each one's path and deadline

    def run(self) -> None:
        while True:
            if select.select([self._requests], [], [], _POLL_S if self._running else None)[0]:
                if not (line := self._requests.readline()):
                    break
                self._carry_out(*json.loads(line))
            for child, (path, deadline) in list(self._running.items()):
                # It is not reaped yet, so that its number still stands for its group.
                has_ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                if has_ended or time.monotonic() > deadline:
                    status = self._end(child)
                    self._answers.write(_line(path, status if has_ended else None))
        for child in list(self._running):
            self._end(child)

    def _carry_out(self, verb: str, path: str, seconds: float) -> None:
        if verb == "preload":
            self._answers.write(_line(path, preload(orders.load(Path(path)))))
            return
        from nnvet.runner.trials.worker import work

        sys.stdout.flush()
        gc.freeze()  # a collection in the child would copy every page that holds an object
        if child := os.fork():
            with suppress(OSError):
                os.setpgid(child, child)
            self._running[child] = path, time.monotonic() + seconds
            return
        os.setpgid(0, 0)
        self._requests.close()
        self._answers.close()
        # They would remove the libraries' temporary folders, which the next trial needs.
        for finalizer in list(vars(weakref.finalize)["_registry"]):
            finalizer.atexit = False
        work(Path(path))

    def _end(self, child: int) -> int:
        del self._running[child]
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def main() -> NoReturn:
    _Loop().run()
    os._exit(0)
