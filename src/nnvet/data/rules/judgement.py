"""Runs the data rules, and says what was and was not checked."""

from nnvet.analysis.wording import counted, listed
from nnvet.data.contract import Contract, Motion
from nnvet.data.rules.against import compare_files
from nnvet.data.rules.cells import check_cells
from nnvet.data.rules.column_mismatch import check_names
from nnvet.data.rules.differences import Values, are_few
from nnvet.data.rules.laws import can_judge, check_laws
from nnvet.data.tables import Summary
from nnvet.model.findings import Check, Finding, Report, Severity, Status


def judge(report: Report, summary: Summary, contract: Contract | None) -> None:
    _judge_format(report, summary, contract)
    _judge_units(report, summary, contract)


def _judge_format(report: Report, summary: Summary, contract: Contract | None) -> None:
    findings = list(check_cells(summary, contract))
    if contract:
        names = list(summary.columns), list(contract.columns)
        findings[:0] = filter(None, [check_names(*names, "the contract", Severity.ERROR)])
    detail = f"{counted(summary.rows, 'row')}, {counted(len(summary.columns), 'column')}"
    _conclude(report, "data-format", findings, detail)
    if summary.unread:
        reasons = listed(f"{name} ({why})" for name, why in summary.unread.items())
        report.checks.append(Check("other-columns", Status.NOT_CHECKED, reasons))


def _judge_units(report: Report, summary: Summary, contract: Contract | None) -> None:
    if contract is None:
        detail = "no contract; `nnvet data FILE --init` drafts one"
        report.checks.append(Check("units", Status.NOT_CHECKED, detail))
        return
    laws = [law for law in contract.laws if can_judge(law, summary)]
    skipped = listed(dict.fromkeys(law.name for law in contract.laws if law not in laws))
    gap = f"the file has no values to test {skipped} on" if skipped else ""
    if not contract.laws:
        gap = "the contract states no range and no derivative"
    detail = f"{counted(len(laws), 'statement')} of the contract"
    sampled = max((rows.shape[1] for rows in summary.sample.values()), default=0)
    if sampled < summary.rows:
        detail += f"; rates and formulas on a sample of {sampled:,} rows"
    _conclude(report, "units", list(check_laws(laws, summary, contract)), detail, gap)


def judge_against(report: Report, ours: Summary, theirs: Summary, motion: Motion | None) -> None:
    """`motion` is what `theirs` obeys."""
    findings, doubtful = compare_files(ours, theirs, motion)
    names = list(ours.columns), list(theirs.columns)
    findings += filter(None, [check_names(*names, theirs.file, Severity.WARNING)])
    shared = [name for name in ours.sample if name in theirs.sample]
    gap = f"too few independent values to tell why {listed(doubtful)} differ" if doubtful else ""
    if not shared:
        gap = "the files share no column of numbers"
    detail = f"{counted(len(shared), 'column')} compared with {theirs.file}"
    pairs = {name: (Values(ours, name), Values(theirs, name)) for name in shared}
    if few := [n for n, pair in pairs.items() if pair[0].distinct.size > 10 and are_few(*pair)]:
        detail += f"; too few independent values in {listed(few)} to show a small factor"
    _conclude(report, "against", findings, detail, gap)


def _conclude(
    report: Report, name: str, findings: list[Finding], detail: str, gap: str = ""
) -> None:
    report.findings = sorted(
        [*report.findings, *findings], key=lambda one: one.severity is not Severity.ERROR
    )
    errors = dict.fromkeys(one.code for one in findings if one.severity is Severity.ERROR)
    if errors:
        report.checks.append(Check(name, Status.FAILED, listed(errors)))
    else:
        report.checks.append(
            Check(name, Status.NOT_CHECKED if gap else Status.PASSED, gap or detail)
        )
