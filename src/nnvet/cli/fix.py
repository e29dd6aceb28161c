"""`nnvet fix`."""

import click

from nnvet.cli._sandbox import consent_option
from nnvet.cli._shared import SCRIPT_COMMAND, report_options, script_arguments
from nnvet.report.outputs import Outputs
from nnvet.runner.script import Target


@click.command("fix", context_settings=SCRIPT_COMMAND)
@click.option("--apply", "is_applying", is_flag=True, help="Write the edit that a rerun proves.")
@click.option(
    "--seconds",
    type=click.IntRange(1, 86_400),
    default=90,
    show_default=True,
    help="The limit for the search, and for each run of the script.",
)
@consent_option
@report_options
@script_arguments
def command(
    target: Target, outputs: Outputs, is_applying: bool, seconds: int, allow_unfenced: bool
) -> int:
    """Try small edits against a script's fault, and show the one that a rerun proves."""
    from nnvet.engine.sandbox import require_fence
    from nnvet.report.alerts import alert
    from nnvet.runner.run import Ending, publish
    from nnvet.tools.fix.repair import repair

    require_fence(allow_unfenced)
    done = repair(target, seconds, alert)
    left = done.report
    try:
        if is_applying and done.edits:
            left = done.apply()
    finally:  # if the file cannot be written, the diff is still worth having
        publish(done.report, outputs, Ending())
    return outputs.status(left)
