"""Runs a script for a while in this process, inside a sandbox, and reports however it ends."""

import atexit
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from os import _exit  # as it is before a session watches it
from typing import Any, NoReturn

import psutil

from nnvet.config import Config
from nnvet.engine.sandbox import UNFENCED, Sandbox, artefacts, held_back
from nnvet.engine.sandbox.scratch import TooLargeError
from nnvet.hooks.patches import Function, Patches
from nnvet.model.effects import Held
from nnvet.model.findings import Check, Report, RunStatus, Status
from nnvet.model.location import Site
from nnvet.report.outputs import Outputs
from nnvet.runner.live import LiveFiles
from nnvet.runner.run import Ending, publish, supervise
from nnvet.runner.script import Target
from nnvet.runner.session import Session
from nnvet.source.frames import current_site, error_chain, site_of


class Halt(Exception):  # noqa: N818 (it is never raised)
    """Stands in an `Ending` for a script that nnvet stopped."""

    def __init__(self, site: Site) -> None:
        self.site = site


@dataclass(frozen=True)
class _Relayed(Outputs):
    relay: Callable[[Report], None] = lambda report: None

    def write(self, report: Report) -> None:
        self.relay(report)


class Stage:
    """Enters the sandbox as it is made. `judge` makes the report, once."""

    def __init__(self, config: Config, outputs: Outputs, judge: Callable[[Ending], Report]) -> None:
        self._judge = judge
        self._concluding = threading.Lock()
        self._report: Report | None = None
        self._scripts_status = 0
        self._held: list[Held] = []
        self._connectors: set[Site] = set()
        self.patches = Patches()  # never undone: exit handlers and threads write results too
        self._sandbox = Sandbox.of(config)
        self.scratch = self._sandbox.scratch
        self._inside = self._sandbox.enter()
        self._outputs = _Relayed(outputs.files, outputs.fail_on, self._write)
        self._real_outputs = outputs
        atexit.register(self._clean_up)
        self.patches.wrap(socket.socket, "connect", self._noting_connector)

    def run(self, target: Target, session: Session, seconds: float) -> int:
        LiveFiles(session, self._outputs).start()
        # A thread can end a script that is deep in native code, or that catches every exception.
        deadline = threading.Timer(seconds, self.halt)
        deadline.daemon = True
        deadline.start()
        return supervise(target, session, self._outputs, self._conclude, awaits_threads=True)

    def _write(self, report: Report) -> None:
        """The reports are the only files that really change. A halted script may send one late."""
        self._sandbox.unconfined(lambda: self._real_outputs.write(self._report or report))

    def _noting_connector(self, original: Function) -> Function:
        def connect(*args: Any) -> Any:
            self._connectors.add(current_site())
            return original(*args)

        return connect

    @property
    def own_status(self) -> int:
        """The exit status that the findings earn."""
        return self._outputs.status(self._report or Report())

    def excuse(self, error: BaseException) -> str:
        """How the sandbox brought `error` about, if it did."""
        reason = next((str(e) for e in error_chain(error) if isinstance(e, TooLargeError)), "")
        reason = reason or artefacts.of_holding(error, self._inside.commands.held)
        reason = reason or artefacts.of_fence(error, self._held, self._connectors)
        if reason or self.scratch.refused:
            return reason
        return artefacts.of_redirection(error, self.scratch.writers)

    def _gaps(self) -> Iterator[Check]:
        """What the script could not do, and what it could not be kept from doing."""
        yield from held_back.checks(self._held)
        if not self._sandbox.is_fenced:
            detail = f"this system has no fence: {UNFENCED}"
            yield Check("write-protection", Status.NOT_CHECKED, detail)

    def add_gaps(self, report: Report) -> None:
        report.checks += self._gaps()
        report.extras["held_back"] = held_back.facts(self._held)

    def halt(self) -> NoReturn:
        """Report, and end the process where it stands."""
        site = site_of(sys._current_frames().get(threading.main_thread().ident or 0))
        status = 1
        try:
            self._conclude(Ending(0, Halt(site), RunStatus.STOPPED))
            status = self._scripts_status or self.own_status
        except Exception as error:
            print(f"nnvet: {error}", file=sys.stderr)
        finally:
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):
                    stream.flush()
            with suppress(psutil.Error):
                for child in psutil.Process().children(recursive=True):
                    child.terminate()
            self._clean_up()
            _exit(status)

    def _conclude(self, ending: Ending) -> Report:
        with self._concluding, self._inside.redirection.paused():
            if self._report is None:
                self._held = self._sandbox.held()
                self._report, self._scripts_status = self._judge(ending), ending.status
                self._report.outcome = ending.outcome
                publish(self._report, self._outputs, ending)
            if ending.interrupted:
                self._clean_up()  # a signal may leave no time for exit handlers
            return self._report

    def _clean_up(self) -> None:
        with self._inside.redirection.paused():
            self._sandbox.close()
