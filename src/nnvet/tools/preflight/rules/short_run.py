"""Whether the rehearsal ran to its end, and what it left out."""

from typing import Any

from nnvet.analysis.wording import counted, listed
from nnvet.model.findings import Check, Finding, Report, Severity, Status
from nnvet.model.location import Span
from nnvet.model.rehearsal import Cut, Rehearsal
from nnvet.rules.errors.known_error import recognise
from nnvet.source.frames import site_of_error
from nnvet.source.text import where
from nnvet.tools.preflight.rules.checklist import failed, passed, unchecked

NAME = "short-run"


def judge(
    rehearsal: Rehearsal, error: BaseException | None, excuse: str, is_explained: bool
) -> Report:
    """`excuse` clears the script of `error`; `is_explained` says that another finding covers it."""
    cuts = listed(map(_cut_text, rehearsal.cuts.values()))
    with_cuts = f", with {cuts}" if cuts else ""
    if excuse:
        line = unchecked(NAME, f"{excuse}; what follows was not reached")
        line.findings.append(unfinished(excuse))
    elif error is not None:
        line = failed(NAME, crash(error, cuts))
        if is_explained and not isinstance(error, SystemExit):
            line.findings.clear()
    elif rehearsal.record.step:
        steps = counted(rehearsal.record.step, "training step")
        line = passed(NAME, f"ran to the end in {steps}{with_cuts}")
    else:
        line = unchecked(NAME, f"ran to the end{with_cuts}, but no training step was seen")
    if missed := [f"{what} at {where(span)}" for span, what in _not_reached(rehearsal)]:
        line.checks.append(
            Check("skipped-code", Status.NOT_CHECKED, f"not reached: {listed(missed)}")
        )
    return line


def facts(rehearsal: Rehearsal) -> dict[str, Any]:
    return {
        "cuts": [
            {"at": cut.span, "unit": cut.unit, "ran": cut.ran, "total": cut.total}
            for cut in rehearsal.cuts.values()
        ],
        "not_reached": [span for span, _ in _not_reached(rehearsal)],
    }


def _not_reached(rehearsal: Rehearsal) -> list[tuple[Span | None, str]]:
    cuts = list(rehearsal.cuts.values())
    branches = sorted(rehearsal.branches - rehearsal.reached, key=lambda one: (one.file, one.line))
    return [
        *((cut.span, "the end of the loop") for cut in cuts if not cut.reached_last),
        *((span, "the branch") for span in branches if cuts),
    ]


def _cut_text(cut: Cut) -> str:
    total = "" if cut.total is None else f" of {cut.total:,}"
    return f"{cut.ran:,}{total} {cut.unit} at {where(cut.span)}"


def crash(error: BaseException, cuts: str) -> Finding:
    span = site_of_error(error).span
    known = recognise(f"{type(error).__name__}: {error}", {})[:1]
    if isinstance(error, SystemExit):
        what = f"exited with {error.code!r}"
    else:
        what = f"raised {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    return Finding(
        "rehearsal-failed",
        Severity.ERROR,
        f"the script {what}".removesuffix(": "),
        cause=span,
        symptom=span,
        evidence={"error": type(error).__name__},
        notes=(
            *(known[0].notes if known else ()),
            *([f"the rehearsal ran {cuts}"] if cuts else ()),
        ),
        fix=known[0].fix if known else "mend this now: the long run would come to the same line",
    )


def unfinished(excuse: str) -> Finding:
    return Finding(
        "rehearsal-unfinished",
        Severity.WARNING,
        f"the rehearsal did not reach the script's end: {excuse}",
        fix="rehearse more of it, with --seconds, --epochs or --samples; "
        "`nnvet explain rehearsal-unfinished` gives a way round each cause",
    )
