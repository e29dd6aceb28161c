"""`nnvet profile`."""

import click

from nnvet.cli._sandbox import consent_option
from nnvet.cli._shared import SCRIPT_COMMAND, report_options, script_arguments
from nnvet.report.outputs import Outputs
from nnvet.runner.script import Target

_SECONDS = click.FloatRange(0, 86_400, min_open=True)


@click.command("profile", context_settings=SCRIPT_COMMAND)
@click.option(
    "--seconds",
    type=_SECONDS,
    default=10,
    show_default=True,
    help="Stop the script once its steps have been timed for this long.",
)
@click.option(
    "--timeout",
    type=_SECONDS,
    default=600,
    show_default=True,
    help="Stop it after this many seconds in any case.",
)
@consent_option
@report_options
@script_arguments
def command(
    target: Target, outputs: Outputs, seconds: float, timeout: float, allow_unfenced: bool
) -> int:
    """Show where a training step's time and memory go, and name the bottleneck."""
    from nnvet.engine.sandbox import require_fence
    from nnvet.tools.profile import Profiler

    require_fence(allow_unfenced)
    return Profiler(target, outputs, seconds).run(timeout)
