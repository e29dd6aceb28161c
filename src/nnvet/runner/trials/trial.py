"""Runs a script in this process, which is inside a sandbox, and concludes however it ends."""

import sys
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from os import _exit  # as it is before a session watches it
from typing import NoReturn

import psutil

from nnvet.engine.sandbox.children import Inside
from nnvet.hooks.patches import Patches
from nnvet.model.findings import Report, RunStatus
from nnvet.model.location import Site
from nnvet.report.outputs import Outputs
from nnvet.runner.run import Ending, supervise
from nnvet.runner.script import Target
from nnvet.runner.session import Session
from nnvet.source.frames import site_of


class Halt(Exception):  # noqa: N818 (it is never raised)
    """Stands in an `Ending` for a script that nnvet stopped."""

    def __init__(self, site: Site, is_timed_out: bool) -> None:
        self.site, self.is_timed_out = site, is_timed_out


class Observer(ABC):
    """A tool's own code in a trial. It is pickled on its way in, and so is its result."""

    @abstractmethod
    def start(self, trial: "Trial") -> None:
        """Called before the watch and the script begin. A framework may be imported or not."""

    @abstractmethod
    def result(self, ending: Ending) -> object:
        """Plain data. Called once, before the watch ends, and after a time-out on any thread."""


class Trial(ABC):
    def __init__(self, target: Target, session: Session, inside: Inside, outputs: Outputs) -> None:
        self.target, self.session, self.inside = target, session, inside
        self.scratch = inside.redirection.scratch
        self.patches = Patches()  # never undone: the process ends with the script
        self._outputs = outputs
        self._concluding = threading.Lock()
        self._report: Report | None = None
        self._scripts_status = 0

    @abstractmethod
    def _hand_in(self, ending: Ending) -> Report:
        """Called once, and sees the real files."""

    def _supervise(self) -> int:
        return supervise(
            self.target, self.session, self._outputs, self._conclude, awaits_threads=True
        )

    def run(self, seconds: float) -> int:
        # A thread can end a script that is deep in native code, or that catches every exception.
        deadline = threading.Timer(seconds, self.halt, kwargs={"is_timed_out": True})
        deadline.daemon = True
        deadline.start()
        return self._supervise()

    @property
    def own_status(self) -> int:
        """The exit status that the findings earn."""
        return self._outputs.status(self._report or Report())

    def stop(self) -> None:
        """On the script's thread: halt, with the findings that are settled by now."""
        if self.session.is_live:  # JAX's last steps are heard of only as the run concludes
            self.session.is_live = False
            self.session.record.review()
            self.halt()

    def halt(self, is_timed_out: bool = False) -> NoReturn:
        """Conclude, and end the process where it stands."""
        site = site_of(sys._current_frames().get(threading.main_thread().ident or 0))
        status = 1
        try:
            self._conclude(Ending(0, Halt(site, is_timed_out), RunStatus.STOPPED))
            status = self._scripts_status or self.own_status
        except Exception as error:
            print(f"nnvet: {error}", file=sys.stderr)
        finally:
            with suppress(psutil.Error):
                for child in psutil.Process().children(recursive=True):
                    child.terminate()
            self._clean_up()
            leave(status)

    def _conclude(self, ending: Ending) -> Report:
        with self._concluding, self.inside.redirection.paused():
            if self._report is None:
                self._scripts_status = ending.status
                self._report = self._hand_in(ending)
            return self._report

    def _clean_up(self) -> None:  # noqa: B027 (a server cleans up after its trials)
        """The process is about to end with no exit handlers."""


def leave(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    _exit(status)
