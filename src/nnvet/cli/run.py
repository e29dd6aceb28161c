"""`nnvet run`."""

from pathlib import Path
from typing import Any

import click

from nnvet.cli._sandbox import consent_option
from nnvet.cli._shared import SCRIPT_COMMAND, report_options, script_arguments
from nnvet.model.record import STOPPING_SEVERITIES, Options
from nnvet.report.outputs import Outputs
from nnvet.runner.run import run_watched
from nnvet.runner.script import Target


@click.command("run", context_settings=SCRIPT_COMMAND)
@click.option("--rerun", is_flag=True, help="Run the script again if a NaN cannot be replayed.")
@click.option("--stop", is_flag=True, help="End the run at the first NaN or infinity.")
@click.option(
    "--stop-on",
    type=click.Choice(STOPPING_SEVERITIES),
    help="End it there too, or at the first finding that is this severe.",
)
@click.option("--record", metavar="FILE", help="Write a recording for `nnvet compare`.")
@consent_option
@report_options
@script_arguments
def command(
    target: Target,
    outputs: Outputs,
    stop: bool,
    stop_on: str | None,
    rerun: bool,
    record: str | None,
    allow_unfenced: bool,
) -> int:
    """Run a script unchanged, and name the line behind a crash, a NaN or a silent fault."""
    options = Options.checked(stop, stop_on)
    extras: dict[str, Any] = {}
    if rerun:
        from nnvet.tools.rerun import Rerun

        extras["revise"] = Rerun(target, allow_unfenced)
    if record:
        from nnvet.tools.compare.recording_file import recording_into

        extras["prepare"] = recording_into(Path(record).absolute(), target, outputs)
    return run_watched(target, outputs, options, **extras)
