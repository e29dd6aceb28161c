"""The manual page of each finding code: `some_code.md`, beside the rule."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path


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


def pages() -> dict[str, Path]:
    files = sorted(Path(__file__).parents[1].glob("**/rules/**/*.md"))
    return {file.stem.replace("_", "-"): file for file in files}


def summary_of(page: Path) -> str:
    """The sentence under the title."""
    return " ".join(page.read_text(encoding="utf-8").split("\n\n")[1].split())
