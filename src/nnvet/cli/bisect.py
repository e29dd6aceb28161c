"""`nnvet bisect`."""

from pathlib import Path

import click

from nnvet.cli._sandbox import consent_option
from nnvet.cli._shared import SCRIPT_COMMAND, report_options, script_arguments
from nnvet.engine.sandbox import require_fence
from nnvet.report.outputs import Outputs
from nnvet.runner.run import Ending, publish
from nnvet.runner.script import Target
from nnvet.tools.bisect import bisect


@click.command("bisect", context_settings=SCRIPT_COMMAND)
@click.option("--good", metavar="REV", required=True, help="A commit without the fault.")
@click.option("--bad", metavar="REV", default="HEAD", show_default=True, help="One with it.")
@click.option(
    "--copy",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="An untracked file or folder that the script needs. May be repeated.",
)
@click.option(
    "--differs",
    is_flag=True,
    help="Look for the first commit that computes something else, even if --bad has a finding.",
)
@consent_option
@report_options
@script_arguments
def command(
    target: Target,
    outputs: Outputs,
    good: str,
    bad: str,
    copy: tuple[Path, ...],
    differs: bool,
    allow_unfenced: bool,
) -> int:
    """Find the commit that brought a fault in. Your checkout is left as it is."""
    require_fence(allow_unfenced)
    report = bisect(target, good, bad, copy, lambda words: click.echo(words, err=True), differs)
    publish(report, outputs, Ending())
    return outputs.status(report)
