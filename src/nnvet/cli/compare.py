"""`nnvet compare`."""

from pathlib import Path

import click

from nnvet.cli._shared import conclude, report_options
from nnvet.report.outputs import Outputs
from nnvet.tools.compare.reports import compare


@click.command("compare")
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
@report_options
def command(before: Path, after: Path, outputs: Outputs) -> int:
    """Show from two JSON reports whether a fix worked, and what else changed."""
    report = compare(before, after)
    return conclude(report, outputs) or int(bool(report.shortfall and outputs.fail_on))
