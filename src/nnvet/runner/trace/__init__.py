"""`nnvet trace` and `nnvet.trace()`: a watch that also keeps the shapes at each component."""

from collections.abc import Sequence
from pathlib import Path

from nnvet.model.events import Entered, Left
from nnvet.model.figures import Text
from nnvet.model.findings import Check, Report, Status
from nnvet.model.record import Options
from nnvet.report.outputs import Outputs
from nnvet.runner.session import Session
from nnvet.runner.trace.drawing import as_table
from nnvet.runner.trace.functions import FunctionCalls
from nnvet.runner.trace.limits import Limits
from nnvet.runner.trace.tree import CHECK, Tree
from nnvet.runner.watch import FilePath, Watch


class TracedSession(Session):
    def __init__(self, limits: Limits, folder: Path | None = None) -> None:
        super().__init__(Options(trace_everything=True), folder)
        self._limits = limits
        self._tree = Tree(self.record)
        self._functions = FunctionCalls(self._tree, self.record)
        self.record.listen(Entered, lambda event: self._tree.entered(event.call))
        self.record.listen(Left, lambda event: self._tree.left(event.call))

    def start(self) -> None:
        super().start()
        self._functions.start()

    def crashed(self, error: BaseException) -> None:
        self._stop()  # explaining a crash may run the script's functions again
        super().crashed(error)

    def finish(self, completed: bool = True) -> Report:
        self._stop()
        return super().finish(completed)

    def _stop(self) -> None:
        self._functions.stop()
        self._tree.close()

    def report(self) -> Report:
        report = super().report()
        seen = list(self._tree.root.children.values())
        nodes = self._limits.applied_to(seen)
        report.extras["shapes"] = as_table(nodes)
        if nodes:
            report.figures.insert(0, Text("Shapes", self._limits.lines_of(nodes)))
        elif not self.is_live:
            reason = "no component has such a name" if seen else "no component was given an array"
            report.checks.append(Check(CHECK, Status.NOT_CHECKED, reason))
            report.verdict = "nnvet: nothing to trace"
        return report


def trace(
    *,
    depth: int | None = None,
    name: str | Sequence[str] = (),
    json: FilePath | None = None,
    html: FilePath | None = None,
    sarif: FilePath | None = None,
) -> Watch:
    """Like `watch`, and also print the shapes that enter and leave each component in the block.

    `depth` limits the levels shown. `name` keeps only the components whose name or type matches
    one of its patterns, with what they call. `report.extras["shapes"]` holds the same as data.
    """
    limits = Limits(depth, (name,) if isinstance(name, str) else tuple(name))
    return Watch(TracedSession(limits), Outputs.checked(json=json, html=html, sarif=sarif))
