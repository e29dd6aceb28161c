"""A finding's manual page, as reports quote it."""

from dataclasses import dataclass
from functools import cache

from nnvet.report.pages import pages


@dataclass(frozen=True)
class Page:
    summary: str
    body: str  # Markdown


@cache
def page_of(code: str) -> Page | None:
    file = pages().get(code)
    if file is None:
        return None
    _title, summary, body = file.read_text(encoding="utf-8").split("\n\n", 2)
    return Page(" ".join(summary.split()), body)
