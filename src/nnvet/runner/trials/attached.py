"""A trial in nnvet's own process, for a tool that runs a script once and shows its output.

The script keeps the terminal and gets its signals, and no second Python has to start.
"""

import atexit
import socket
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from nnvet.engine.sandbox import UNFENCED, Sandbox, artefacts, held_back
from nnvet.engine.sandbox.scratch import TooLargeError
from nnvet.hooks.patches import Function
from nnvet.model.effects import Held
from nnvet.model.findings import Check, Report, Status
from nnvet.model.location import Site
from nnvet.report.outputs import Outputs
from nnvet.runner.live import LiveFiles
from nnvet.runner.run import Ending, publish
from nnvet.runner.script import Target
from nnvet.runner.session import Session
from nnvet.runner.trials.trial import Trial
from nnvet.source.frames import current_site, error_chain


@dataclass(frozen=True)
class _Relayed(Outputs):
    relay: Callable[[Report], None] = lambda report: None

    def write(self, report: Report) -> None:
        self.relay(report)


class AttachedTrial(Trial):
    """Enters the sandbox as it is made, which must be before any thread or device is started."""

    def __init__(self, target: Target, session: Session, outputs: Outputs) -> None:
        self._sandbox = Sandbox.of(session.config)
        relayed = _Relayed(outputs.files, outputs.fail_on, self._write)
        super().__init__(target, session, self._sandbox.enter(), relayed)
        self._real_outputs = outputs
        self._held: list[Held] = []
        self._connectors: set[Site] = set()
        atexit.register(self._clean_up)
        self.patches.wrap(socket.socket, "connect", self._noting_connector)

    @abstractmethod
    def judge(self, ending: Ending) -> Report:
        """Called once, and after a halt on any thread."""

    def _supervise(self) -> int:
        LiveFiles(self.session, self._outputs).start()
        return super()._supervise()

    def _write(self, report: Report) -> None:
        """The reports are the only files that really change. A halted script may send one late."""
        self._sandbox.unconfined(lambda: self._real_outputs.write(self._report or report))

    def _noting_connector(self, original: Function) -> Function:
        def connect(*args: Any) -> Any:
            self._connectors.add(current_site())
            return original(*args)

        return connect

    def excuse(self, error: BaseException) -> str:
        """How the sandbox brought `error` about, if it did."""
        reason = next((str(e) for e in error_chain(error) if isinstance(e, TooLargeError)), "")
        reason = reason or artefacts.of_holding(error, self.inside.commands.held)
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

    def _hand_in(self, ending: Ending) -> Report:
        self._held = self._sandbox.held()
        self._report = report = self.judge(ending)
        report.outcome = ending.outcome
        publish(report, self._outputs, ending)
        if ending.interrupted:
            self._clean_up()  # a signal may leave no time for exit handlers
        return report

    def _clean_up(self) -> None:
        with self.inside.redirection.paused():
            self._sandbox.close()
