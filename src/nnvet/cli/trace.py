"""`nnvet trace`."""

import click

from nnvet.cli._shared import SCRIPT_COMMAND, report_options, script_arguments
from nnvet.model.findings import Report
from nnvet.report.outputs import Outputs
from nnvet.runner.live import LiveFiles
from nnvet.runner.run import Ending, publish, supervise
from nnvet.runner.script import Target
from nnvet.runner.trace import TracedSession
from nnvet.runner.trace.limits import Limits


@click.command("trace", context_settings=SCRIPT_COMMAND)
@click.option("--depth", type=int, metavar="N", help="Show N levels of the tree.")
@click.option(
    "--name",
    "names",
    multiple=True,
    metavar="PATTERN",
    help="Show only components with this name or type, and what they call. May be repeated.",
)
@report_options
@script_arguments
def command(target: Target, outputs: Outputs, depth: int | None, names: tuple[str, ...]) -> int:
    """Run a script, and print the shapes that enter and leave each component."""
    session = TracedSession(Limits(depth, names), target.folder)
    title = f"nnvet trace {' '.join(target.words)}"
    LiveFiles(session, outputs, title).start()

    def conclude(ending: Ending) -> Report:
        report = session.finish(completed=ending.error is None)
        report.title = title
        publish(report, outputs, ending)
        return report

    return supervise(target, session, outputs, conclude, awaits_threads=True)
