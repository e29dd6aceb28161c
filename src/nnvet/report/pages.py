"""The manual page of each finding code: `some_code.md`, beside the rule."""

from pathlib import Path


def pages() -> dict[str, Path]:
    files = sorted(Path(__file__).parents[1].glob("**/rules/**/*.md"))
    return {file.stem.replace("_", "-"): file for file in files}


def summary_of(page: Path) -> str:
    """The sentence under the title."""
    return " ".join(page.read_text(encoding="utf-8").split("\n\n")[1].split())
