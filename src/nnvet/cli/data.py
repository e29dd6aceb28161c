"""`nnvet data`."""

from pathlib import Path
from typing import Any

import click

from nnvet.cli._shared import conclude, report_options
from nnvet.model.errors import InputError
from nnvet.report.outputs import Outputs

_FILE = click.Path(path_type=Path)


@click.command("data")
@click.argument("file", type=_FILE)
@click.option("--contract", type=_FILE, help="The columns, units and ranges to expect, as TOML.")
@click.option("--against", type=_FILE, help="A file that should have the same scale and origin.")
@click.option("--init", is_flag=True, help="Draft a contract: print it, or write it to --contract.")
@click.option("--delimiter", metavar="CHARACTER", help="What separates the cells of a text file.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark of a text file.")
@click.option("--header", type=int, metavar="LINE", help="The header's line; 0 if there is none.")
@click.option("--encoding", metavar="NAME", help="The encoding of a text file, if not UTF-8.")
@click.option("--quotes/--no-quotes", default=None, help="Whether quotation marks enclose cells.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@report_options
def command(
    file: Path,
    contract: Path | None,
    against: Path | None,
    init: bool,
    outputs: Outputs,
    **dialect: Any,
) -> int:
    """Inspect a data file, and check its columns, ranges and units."""
    from nnvet.project.data import check_data, draft_for

    if init and contract is None:
        if against or outputs.files:
            raise click.UsageError("--init prints a draft; name --contract to get a report too")
        click.echo(draft_for(file, **dialect).encode(), nl=False)
        return 0
    if init and contract:
        _write_new(contract, draft_for(file, **dialect))
    return conclude(check_data(file, contract, against, **dialect), outputs)


def _write_new(contract: Path, draft: str) -> None:
    try:
        with contract.open("x", encoding="utf-8") as stream:
            stream.write(draft)
    except OSError as error:
        raise InputError(f"cannot write the draft to {contract}: {error.strerror}") from error
    click.echo(f"Drafted {contract}. Fill in its units, and correct its ranges.\n")
