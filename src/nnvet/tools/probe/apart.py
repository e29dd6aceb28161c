"""Runs follow-ups in a new process, for a tool whose own is confined to the script's sandbox."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from nnvet.runner.trials import orders
from nnvet.runner.trials.server import python_running
from nnvet.tools.probe.base import Reruns
from nnvet.tools.probe.command import follow_up
from nnvet.tools.probe.probing import Conclusion


class Apart:
    """Make it before the sandbox changes the environment, and the script the folder."""

    def __init__(self) -> None:
        self._environment, self._folder = dict(os.environ), Path.cwd()
        self._temporary = tempfile.gettempdir()

    def follow_up(
        self,
        conclusions: list[Conclusion],
        reruns: Reruns,
        unconfined: Callable[[Callable[[], object]], None],
    ) -> None:
        def run() -> None:
            with tempfile.TemporaryDirectory(prefix="nnvet-", dir=self._temporary) as folder:
                orders.store(file := Path(folder, "conclusions"), (conclusions, reruns))
                words = [*python_running(__name__), str(file)]
                subprocess.run(words, cwd=self._folder, env=self._environment, check=False)
                conclusions[:] = orders.load(file)[0]

        if any(one.follow_ups for one in conclusions):
            unconfined(run)


def main() -> None:
    file = Path(sys.argv[1])
    conclusions, reruns = orders.load(file)
    follow_up(conclusions, reruns)
    orders.store(file, (conclusions, reruns))
