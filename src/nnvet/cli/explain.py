"""`nnvet explain`."""

import difflib
import sys

import click

from nnvet.analysis.wording import listed
from nnvet.cli._shared import conclude, report_options
from nnvet.config import load_config
from nnvet.model.errors import InputError
from nnvet.model.findings import Check, Report, Status
from nnvet.report.outputs import Outputs
from nnvet.report.pages import pages, summary_of
from nnvet.rules.errors.known_error import read_catalogue, recognise

MOST_BYTES = 2_000_000  # far more than a traceback; a whole log is refused
OWN_ENTRIES = "nnvet-errors.toml"


@click.command("explain")
@click.argument("code", metavar="[CODE | -]", required=False)
@report_options
def command(code: str | None, outputs: Outputs) -> int:
    """Print a finding's page, or with - the causes of an error text on standard input."""
    if code == "-":
        return conclude(_explain_error(sys.stdin.buffer.read(MOST_BYTES + 1)), outputs)
    if outputs.files:
        raise InputError("a page is not a report: only `nnvet explain -` writes one")
    click.echo(_index() if code is None else _page(code))
    return 0


def _page(code: str) -> str:
    files = pages()
    if code in files:
        return files[code].read_text(encoding="utf-8").rstrip()
    near = difflib.get_close_matches(code, files) or [name for name in files if code in name]
    hint = f"near it: {listed(near)}" if near else "`nnvet explain` lists them all"
    raise InputError(f"no finding has the code {code}; {hint}")


def _index() -> str:
    files = pages()
    width = max(map(len, files))
    return "\n".join(f"{code:{width}}  {summary_of(files[code])}" for code in sorted(files))


def _explain_error(pasted: bytes) -> Report:
    if len(pasted) > MOST_BYTES:
        raise InputError(f"the text is over {MOST_BYTES:,} bytes: give the end of the log only")
    if not pasted.strip():
        raise InputError("standard input is empty: pipe or paste an error's text into it")
    config = load_config()
    chosen = config.get("errors", str)
    file = config.root / (chosen or OWN_ENTRIES)
    own = read_catalogue(file) if chosen or file.exists() else {}
    report = Report(recognise(pasted.decode(errors="replace"), own), title="nnvet explain")
    if not report.findings:
        detail = f"not recognised; try `nnvet run` on the script, or add an entry to {file.name}"
        report.checks.append(Check("known-error", Status.NOT_CHECKED, detail))
    return report
