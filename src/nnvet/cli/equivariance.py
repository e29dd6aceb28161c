"""`nnvet equivariance`."""

import click

from nnvet.cli._shared import conclude, report_options
from nnvet.report.outputs import Outputs

_LISTS = ("--input", "--output")


class _WordLists(click.Command):
    """Reads `--input a b` as `--input a --input b`. No word has the form FILE.py:NAME."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for word in args:
            if word.startswith("-") or ".py:" in word:
                option = next((name for name in _LISTS if word.partition("=")[0] == name), None)
            elif option and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


@click.command("equivariance", cls=_WordLists)
@click.argument("build", metavar="FILE.py:BUILD")
@click.option(
    "--group",
    required=True,
    metavar="G",
    help="SO3, O3, SE3, E3, SO2, O2, SE2, E2, C4, D4, shift2d, permutation, "
    "or FILE.py:NAME of a pair of functions.",
)
@click.option("--input", "input_words", multiple=True, metavar="W...", help="A word per argument.")
@click.option("--output", "output_words", multiple=True, metavar="W...", help="A word per output.")
@click.option("--against", metavar="OLD.py:BUILD", help="Compare with the model before a fix.")
@click.option("--repro", metavar="DIR", help="Write what a bug report needs.")
@report_options
def command(
    build: str,
    group: str,
    input_words: tuple[str, ...],
    output_words: tuple[str, ...],
    against: str | None,
    repro: str | None,
    outputs: Outputs,
) -> int:
    """Confirm a broken symmetry, name the line, and verify the fix.

    BUILD returns (model, args). The words are invariant, point, vector, pseudovector, image,
    image:H,W, set:K, edges, and irreps such as 1x0e+2x1o. Name the fields of a dict or a graph
    batch as in pos=point,x=invariant.
    """
    from nnvet.tools.equivariance import check_equivariance
    from nnvet.tools.equivariance.loading import load, load_apart

    old = load_apart(against) if against else None
    report = check_equivariance(
        load(build),
        group=load(group) if ":" in group else group,
        inputs=input_words,
        outputs=output_words,
        against=old,
        repro=repro,
    )
    return conclude(report, outputs)
