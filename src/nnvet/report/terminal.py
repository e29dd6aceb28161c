"""The report as text. Everything is printed as `rich.text.Text`, so nothing is read as markup."""

import io
import math
import os
from collections.abc import Iterator
from itertools import groupby
from typing import TextIO

from nnvet.model import figures
from nnvet.model.findings import Check, Finding, Label, Patch, Report, Severity, Status, Suspect
from nnvet.report.alerts import inert
from nnvet.report.console import Console, Text, cell_len
from nnvet.report.masking import masked_line, masked_report
from nnvet.source.text import where

_SEVERITY_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "bold yellow",
    Severity.NOTE: "bold cyan",
}
_STATUS_STYLES = {Status.PASSED: "green", Status.FAILED: "bold red", Status.NOT_CHECKED: "yellow"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_GUTTER = "bold blue"
_SHADES = " .:-=+*#%@"
_BAR_WIDTH = 30  # leaves room for a name and a number in 80 columns


def show(report: Report, stream: TextIO) -> None:
    coloured = stream.isatty() and not os.environ.get("NO_COLOR")
    console = Console(
        file=stream, color_system="auto" if coloured else None, soft_wrap=True, force_jupyter=False
    )
    encoding = console.encoding
    for position, block in enumerate(filter(None, map(list, _blocks(masked_report(report))))):
        if position:
            console.print()
        for line in block:
            line.plain = inert(line.plain).encode(encoding, "replace").decode(encoding)
            console.print(line)


def render(report: Report) -> str:
    stream = io.StringIO()
    show(report, stream)
    return stream.getvalue()


def _blocks(report: Report) -> Iterator[Iterator[Text]]:
    yield from map(_figure, report.figures)
    yield from (_finding(finding, report.fix_command) for finding in report.findings)
    yield _checks(report.checks)
    if report.outcome and report.unfinished and not report.explains_ending:
        yield iter([Text(f"nnvet: {report.unfinished}", "bold yellow")])
    if report.verdict:
        yield iter([Text(report.verdict, "bold")])


def _finding(finding: Finding, fix_command: str) -> Iterator[Text]:
    style = _SEVERITY_STYLES[finding.severity]
    yield Text.assemble(
        (f"{finding.severity}[{finding.code}]", style), (f": {finding.message}", "bold")
    )
    yield from _excerpts(finding, style)
    for patch in finding.edits:
        yield from _patch(patch)
    if finding.proof:
        yield Text.assemble(("  proved: ", "bold green"), finding.proof)
    for note in finding.notes:
        yield Text("  " + note.replace("\n", "\n  "))
    if finding.fix:
        yield Text.assemble(("  fix: ", "bold green"), finding.fix.replace("\n", "\n       "))
    if finding.open_suspects:
        yield from _suspects(finding.open_suspects, fix_command)


def _patch(patch: Patch) -> Iterator[Text]:
    for line in patch.diff.splitlines():
        yield Text(f"   {line}", _DIFF_STYLES.get(line[:1], ""))


def _suspects(suspects: tuple[Suspect, ...], fix_command: str) -> Iterator[Text]:
    yield Text("  no one line is known to be the cause; the suspects, best first:", "bold")
    for rank, suspect in enumerate(suspects, 1):
        span = suspect.span
        yield Text.assemble((f"  {rank}. {where(span)}: ", _GUTTER), suspect.why)
        if source := masked_line(span.file, span.line).strip():
            yield Text(f"       {source.expandtabs(4)}")
    if fix_command:
        yield Text(f"  `{fix_command}` tries edits at these lines")


def _excerpts(finding: Finding, style: str) -> Iterator[Text]:
    cause = finding.cause
    labels = list(finding.labels)
    lines = {(label.span.file, label.span.line) for label in labels}
    if cause and (cause.file, cause.line) not in lines:
        labels.append(Label(cause, ""))
    if not labels:
        return
    first = cause or labels[0].span
    labels.sort(key=lambda label: (label.span.file != first.file, label.span.file, label.span.line))
    width = max(2, *(len(str(label.span.line)) for label in labels))
    for file, group in groupby(labels, lambda label: label.span.file):
        in_file = list(group)
        span = first if file == first.file else in_file[0].span
        # The arrow means the cause, so it is not drawn beside a list of suspects.
        arrow = "-->" if file == first.file and not finding.open_suspects else ":::"
        yield Text.assemble((f"{'':{width}}{arrow} ", _GUTTER), where(span))
        for number, on_line in groupby(in_file, lambda label: label.span.line):
            source = masked_line(file, number)
            if source:
                yield Text.assemble((f"{number:>{width}} | ", _GUTTER), source.expandtabs(4))
                for label in on_line:
                    marks = _underline(source, label)
                    yield Text.assemble((f"{'':{width}} | ", _GUTTER), (marks, style))


def _underline(source: str, label: Label) -> str:
    def cells(offset: int | None) -> int:
        return cell_len(source.encode()[:offset].decode(errors="ignore").expandtabs(4))

    span = label.span
    indent = len(source) - len(source.lstrip())
    start = cells(indent if span.column is None else span.column)
    end = cells(span.end_column if span.end_line == span.line else None)
    return f"{' ' * start}{'^' * max(end - start, 1)} {label.text}".rstrip()


def _checks(checks: list[Check]) -> Iterator[Text]:
    for check in checks:
        status = (f"{check.status:<11}", _STATUS_STYLES[check.status])
        yield Text.assemble(status, f"  {check.name}", f": {check.detail}" if check.detail else "")


def _figure(figure: figures.Figure) -> Iterator[Text]:
    match figure:
        case figures.Text():
            lines = list(figure.lines)
        case figures.Table():
            lines = _table(figure)
        case figures.Bars():
            lines = _bars(figure)
        case figures.Heatmap():
            lines = _heatmap(figure)
        case _:
            return  # curves, histograms and flows need a page
    if figure.title:
        yield Text(figure.title, "bold")
    yield from map(Text, lines)


def _table(table: figures.Table) -> list[str]:
    rows = [table.columns, *table.rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = (
        (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        for row in rows
    )
    return [("  " + "  ".join(row)).rstrip() for row in padded]


def _bars(bars: figures.Bars) -> list[str]:
    largest = max(bars.amounts.values(), default=0) or 1
    rows = [
        (name, f"{amount:.3g} {bars.unit}", "#" * round(_BAR_WIDTH * amount / largest))
        for name, amount in bars.amounts.items()
    ]
    return _table(figures.Table("", rows[0], rows[1:])) if rows else []


def _heatmap(heatmap: figures.Heatmap) -> list[str]:
    finite = (cell for row in heatmap.rows for cell in row if math.isfinite(cell))
    largest = max(finite, default=0) or 1

    def shade(cell: float) -> str:
        share = cell / largest if math.isfinite(cell) else 1
        return _SHADES[round(share * (len(_SHADES) - 1))] * 2

    return [f"  |{''.join(map(shade, row))}|" for row in heatmap.rows]
