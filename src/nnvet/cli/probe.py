"""`nnvet probe`."""

import shlex

import click

from nnvet.cli._sandbox import consent_option
from nnvet.cli._shared import SCRIPT_COMMAND, report_options, script_arguments
from nnvet.model.errors import InputError
from nnvet.report.outputs import Outputs
from nnvet.runner.script import Target


@click.command("probe", context_settings=SCRIPT_COMMAND)
@click.option("--only", multiple=True, metavar="PROBE", help="Run this probe alone.")
@click.option(
    "--assume",
    multiple=True,
    metavar="PROBE",
    help="The model is meant to pass this probe, though the script does not show it.",
)
@click.option(
    "--resume-with",
    default="",
    metavar="ARGS",
    help="The arguments that make the script go on from its checkpoint.",
)
@click.option(
    "--seconds",
    type=click.IntRange(1, 86_400),
    default=30,
    show_default=True,
    help="Stop the script once it has trained for this long.",
)
@consent_option
@report_options
@script_arguments
def command(
    target: Target,
    outputs: Outputs,
    only: tuple[str, ...],
    assume: tuple[str, ...],
    resume_with: str,
    seconds: int,
    allow_unfenced: bool,
) -> int:
    """Find faults that give no symptom, by experiment on a script's own model and batches."""
    from nnvet.engine.sandbox import require_fence
    from nnvet.report.alerts import alert
    from nnvet.runner.run import Ending, publish
    from nnvet.tools.probe.command import probe
    from nnvet.tools.probe.probing import Probing, all_probes

    kinds = {kind.name: kind for kind in all_probes()}
    for name in sorted({*only, *assume} - kinds.keys()):
        raise InputError(f"there is no probe {name!r}; there are: {', '.join(kinds)}")
    try:
        resume_arguments = tuple(shlex.split(resume_with))
    except ValueError as error:
        raise InputError(f"--resume-with cannot be split into words: {error}") from error
    require_fence(allow_unfenced)
    chosen = [kind for name, kind in kinds.items() if name in only or not only]
    probing = Probing(chosen, seconds, frozenset(assume), resume_arguments=resume_arguments)
    report, status = probe(target, probing, alert)
    report.title = f"nnvet probe {' '.join(target.words)}"
    report.verdict = "" if report.findings else "nnvet: the probes found nothing"
    publish(report, outputs, Ending())
    return status or outputs.status(report)
