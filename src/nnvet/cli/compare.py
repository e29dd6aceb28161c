"""`nnvet compare`."""

import shlex
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import click

from nnvet.cli._sandbox import consent_option
from nnvet.cli._shared import conclude, report_options
from nnvet.model.findings import Report
from nnvet.report.outputs import Outputs
from nnvet.tools.compare import recording_file
from nnvet.tools.compare.recording_file import start_of


def _is_script(word: str) -> bool:
    """As opposed to a report or a recording."""
    path = Path(word)
    with suppress(OSError):
        if word.endswith((".py", ".pyz", ".zip")) or (path / "__main__.py").is_file():
            return True
        return path.is_file() and start_of(path).startswith(b"#!")
    return False


class _Command(click.Command):
    """All that follows a script's name is the script's. Two files may have options after them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.allow_interspersed_args = not any(word == "-m" or _is_script(word) for word in args)
        return super().parse_args(ctx, args)


@click.command("compare", cls=_Command)
@click.option("--rev", metavar="REV", help="Compare the working tree with this commit.")
@click.option("-m", "is_module", is_flag=True, help="FIRST names a module.")
@consent_option
@report_options
@click.argument("first")
@click.argument("rest", nargs=-1, type=click.UNPROCESSED)
def command(
    first: str,
    rest: tuple[str, ...],
    rev: str | None,
    is_module: bool,
    allow_unfenced: bool,
    outputs: Outputs,
) -> int:
    """Name the line at which two runs part.

    \b
    OLD.py NEW.py [-- ARGS]   two scripts, in one framework or in two
    --rev REV SCRIPT [ARGS]   a commit and the working tree
    SCRIPT [ARGS]             a script and itself: what is not repeatable?
    OLD NEW                   two files from `run --record`, or from `run --json`
    """
    if runs_scripts := bool(rev or is_module or _is_script(first)):
        from nnvet.engine.sandbox import require_fence

        require_fence(allow_unfenced)
        report = _of_scripts(first, rest, rev, is_module)
    elif len(rest) == 1:
        report = _of_files(Path(first), Path(rest[0]))
    else:
        raise click.UsageError(f"{first} is no script, and so needs one more file to compare with")
    report.title = report.title or shlex.join(["nnvet", "compare", first, *rest])
    with redirect_stdout(sys.stderr if runs_scripts else sys.stdout):
        return conclude(report, outputs) or int(bool(report.shortfall and outputs.fail_on))


def _of_scripts(first: str, rest: tuple[str, ...], rev: str | None, is_module: bool) -> Report:
    from nnvet.runner.script import Target
    from nnvet.tools.compare import runs

    names = [first]
    if not (rev or is_module) and rest[:1] and rest[0].endswith(".py"):
        names, rest = [first, rest[0]], rest[1:]
    args = rest[1:] if rest[:1] == ("--",) else rest
    targets = [Target.checked(name, args, is_module) for name in names]
    if rev:
        return runs.compare_with_commit(rev, *targets)
    return runs.compare_scripts(*targets) if targets[1:] else runs.compare_with_itself(*targets)


def _of_files(old: Path, new: Path) -> Report:
    from nnvet.tools.compare import reports, verdict

    if recording_file.is_recording(old) or recording_file.is_recording(new):
        before, after = (verdict.Run(recording_file.read(file)) for file in (old, new))
        return verdict.compare(before, after)
    return reports.compare(old, new)
