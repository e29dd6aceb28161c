"""`nnvet preflight`."""

from pathlib import Path

import click

from nnvet.cli._sandbox import consent_option
from nnvet.cli._shared import SCRIPT_COMMAND, report_options, script_arguments
from nnvet.model.rehearsal import Extent
from nnvet.report.outputs import Outputs
from nnvet.runner.script import Target

_COUNT = click.IntRange(min=2)
_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


@click.command("preflight", context_settings=SCRIPT_COMMAND)
@click.option(
    "--samples", type=_COUNT, default=100, show_default=True, help="Train on about this many."
)
@click.option("--epochs", type=_COUNT, default=2, show_default=True, help="Run this many.")
@click.option(
    "--seconds",
    type=click.IntRange(1, 86_400),
    default=90,
    show_default=True,
    help="Stop the rehearsal after this long.",
)
@click.option(
    "--data",
    multiple=True,
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="A file or Parquet folder to check, in place of those that were read.",
)
@click.option("--contract", type=_FILE, help="The data's contract, if it does not lie beside it.")
@consent_option
@report_options
@script_arguments
def command(
    target: Target,
    outputs: Outputs,
    samples: int,
    epochs: int,
    seconds: int,
    data: tuple[Path, ...],
    contract: Path | None,
    allow_unfenced: bool,
) -> int:
    """Rehearse a script on a little of its data, and end in go or no-go."""
    from nnvet.engine.sandbox import require_fence
    from nnvet.tools.preflight.command import Preflight

    require_fence(allow_unfenced)
    return Preflight(target, outputs, Extent(samples, epochs, seconds), data, contract).rehearse()
