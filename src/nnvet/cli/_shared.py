"""Options and endings that commands share."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from nnvet.model.findings import Report
from nnvet.report.outputs import FORMATS, Outputs

Command = Callable[..., int]

# For commands that run a script: all that follows its name belongs to it.
SCRIPT_COMMAND = {"allow_interspersed_args": False}


def report_options(command: Command) -> Command:
    """Add --json, --html, --sarif and --fail-on; the command gets them as `outputs`."""

    @functools.wraps(command)
    def with_outputs(fail_on: str, **options: Any) -> int:
        files = {format: options.pop(format) for format in FORMATS}
        return command(outputs=Outputs.checked(fail_on, **files), **options)

    decorated: Command = click.option(
        "--fail-on",
        type=click.Choice(["error", "warning", "never"]),
        default="error",
        show_default=True,
        help="Exit with 1 if a finding is this severe.",
    )(with_outputs)
    for format in reversed(FORMATS):
        words = f"Write the report as {format.upper()}."
        decorated = click.option(f"--{format}", metavar="FILE", help=words)(decorated)
    return decorated


def script_arguments(command: Command) -> Command:
    """Add --debug and `(SCRIPT | -m MODULE) [ARGS]`; the command gets the latter as `target`."""

    @functools.wraps(command)
    def with_target(
        debug: bool, is_module: bool, script: str, args: tuple[str, ...], **options: Any
    ) -> int:
        from nnvet.runner.gaps import DEBUG
        from nnvet.runner.script import Target

        if debug:
            os.environ[DEBUG] = "1"  # which also reaches the script's child processes
        return command(target=Target.checked(script, args, is_module), **options)

    decorated: Command = click.argument("args", nargs=-1, type=click.UNPROCESSED)(with_target)
    decorated = click.argument("script")(decorated)
    words = "Show the traceback wherever nnvet itself fails."
    decorated = click.option("--debug", is_flag=True, help=words)(decorated)
    return click.option("-m", "is_module", is_flag=True, help="SCRIPT names a module.")(decorated)


def conclude(report: Report, outputs: Outputs) -> int:
    """End a command that ran no script: print and write the report, and give the exit status."""
    from nnvet.config import load_config
    from nnvet.report import terminal
    from nnvet.source.silencing import is_silenced

    ignored = load_config().words("ignore")
    report.findings = [finding for finding in report.findings if not is_silenced(finding, ignored)]
    terminal.show(report, sys.stdout)
    outputs.write(report)
    return outputs.status(report)
