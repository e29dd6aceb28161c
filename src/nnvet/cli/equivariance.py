"""`nnvet equivariance`."""

from itertools import pairwise

import click

from nnvet.cli._sandbox import consent_option
from nnvet.cli._shared import SCRIPT_COMMAND, conclude, report_options
from nnvet.model.errors import InputError
from nnvet.report.outputs import Outputs

_LISTS = ("--input", "--output")


class _WordLists(click.Command):
    """Reads `--input a b` as `--input a --input b`. What follows SCRIPT is the script's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for position, (before, word) in enumerate(pairwise(["", *args])):
            is_value = word.startswith("--") or before in ("--group", "--against")
            if not ctx.allow_interspersed_args and (word == "-m" or word.endswith(".py")):
                return super().parse_args(ctx, spread + args[position:])
            ctx.allow_interspersed_args |= ".py:" in word and not is_value
            if word.startswith("-") or ".py:" in word:
                option = next((name for name in _LISTS if word.partition("=")[0] == name), None)
            elif option and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


@click.command("equivariance", cls=_WordLists, context_settings=SCRIPT_COMMAND)
@click.option(
    "--group",
    metavar="G",
    help="SO3, O3, SE3, E3, SO2, O2, SE2, E2, C4, D4, shift2d, permutation, "
    "or FILE.py:NAME of a pair of functions. Without it, a table of the model's symmetries.",
)
@click.option("--input", "inputs", multiple=True, metavar="W...", help="Words, such as pos=point.")
@click.option("--output", "results", multiple=True, metavar="W...", help="Words for the outputs.")
@click.option("--model", metavar="NAME", help="The class or function to test, among a script's.")
@click.option(
    "--seconds",
    type=click.IntRange(1, 86_400),
    default=5,
    show_default=True,
    help="Stop the script once it has trained for this long.",
)
@click.option("--against", metavar="OLD.py:BUILD", help="Compare with the model before a fix.")
@click.option("--repro", metavar="DIR", help="Write what a bug report needs.")
@consent_option
@report_options
@click.option("-m", "is_module", is_flag=True, help="SCRIPT names a module.")
@click.argument("script", metavar="SCRIPT|FILE.py:BUILD")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def command(
    script: str,
    args: tuple[str, ...],
    is_module: bool,
    group: str | None,
    inputs: tuple[str, ...],
    results: tuple[str, ...],
    model: str | None,
    seconds: int,
    against: str | None,
    repro: str | None,
    allow_unfenced: bool,
    outputs: Outputs,
) -> int:
    """Confirm a broken symmetry, name the line, and verify the fix.

    The model and its batch are the script's own, or BUILD returns (model, args). nnvet works out
    how each input and output transforms, and prints the words. They are invariant, point, vector,
    pseudovector, tensor, image, set:K, edges, and irreps such as 1x0e+2x1o.
    """
    from nnvet.tools.equivariance import check_equivariance
    from nnvet.tools.equivariance.loading import load, load_apart

    if ".py:" not in script:
        from nnvet.engine.sandbox import require_fence
        from nnvet.runner.run import Ending, publish
        from nnvet.runner.script import Target
        from nnvet.tools.equivariance.script import Examining, examine_script

        if against or repro or ":" in (group or ""):
            raise InputError("--against, --repro and a group of your own need FILE.py:BUILD")
        target = Target.checked(script, args, is_module)
        examining = Examining((), seconds, group=group, inputs=inputs, outputs=results, model=model)
        require_fence(allow_unfenced)
        report, status = examine_script(target, examining)
        publish(report, outputs, Ending())
        return status or outputs.status(report)
    if args or model:
        raise InputError(f"{script} takes no arguments, and gives one model")
    old = load_apart(against) if against else None
    report = check_equivariance(
        load(script),
        group=load(group) if group and ":" in group else group,
        inputs=inputs,
        outputs=results,
        against=old,
        repro=repro,
    )
    return conclude(report, outputs)
