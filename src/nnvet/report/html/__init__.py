"""The report as a page. It has no script and loads nothing, and the templates escape all text."""

from collections import Counter
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from nnvet.model.figures import Flow
from nnvet.model.findings import Report, RunStatus, Severity, Status
from nnvet.report.html import charts
from nnvet.report.html.excerpts import excerpts_of
from nnvet.report.html.folding import folded
from nnvet.report.html.lanes import drawn
from nnvet.report.html.scales import number_text
from nnvet.report.masking import masked_line, masked_report
from nnvet.report.pages import page_of
from nnvet.source.text import where


def render(report: Report) -> str:
    return _fill("page.html", report)


def fragment(report: Report) -> str:
    """The report as one element of another page, such as a notebook. Its styles stay inside it."""
    return _fill("report.html", report)


def _fill(template: str, report: Report) -> str:
    report = masked_report(report)
    severities = Counter(finding.severity for finding in report.findings)
    statuses = Counter(check.status for check in report.checks)
    context = {
        "report": report,
        "tone": _tone(report),
        "findings_by_severity": [(one, severities[one]) for one in Severity if severities[one]],
        "checks_by_status": [(one, statuses[one]) for one in Status if statuses[one]],
        "flows": [figure for figure in report.figures if isinstance(figure, Flow)],
        "figures": [figure for figure in report.figures if not isinstance(figure, Flow)],
    }
    return _environment().get_template(template).render(context)


def _tone(report: Report) -> str:
    """The colour of the headline. It is green only if something was checked, and nothing left."""
    statuses = {check.status for check in report.checks}
    if report.reaches(Severity.ERROR) or report.outcome is RunStatus.FAILED:
        return "error"
    if report.reaches(Severity.WARNING) or Status.FAILED in statuses or report.shortfall:
        return "warning"
    return "passed" if statuses == {Status.PASSED} else "neutral"


def _markdown(text: str) -> Markup:
    return Markup(MarkdownIt("commonmark", {"html": False}).enable("table").render(text))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(markdown=_markdown, number=number_text, where=where)
    environment.globals.update(
        charts=charts,
        drawn=drawn,
        excerpts_of=excerpts_of,
        folded=folded,
        masked_line=masked_line,
        page_of=page_of,
        version=version("nnvet"),
    )
    return environment
