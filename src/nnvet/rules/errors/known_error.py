"""Recognises the text of an error, by a catalogue that a project can add to."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nnvet.model.errors import InputError
from nnvet.model.findings import Finding, Severity
from nnvet.model.location import Span
from nnvet.source.frames import is_users
from nnvet.source.text import where

CODE = "known-error"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FRAME = re.compile(r'File "([^"\n]{1,1000})", line (\d{1,9})')
_LISTS = ("match", "causes", "steps")


@dataclass(frozen=True)
class Entry:
    summary: str
    match: list[str]  # phrases, in which `...` stands for a short stretch of anything
    causes: list[str]
    steps: list[str]

    def position_in(self, text: str) -> int | None:
        """Where the first phrase stands. Case and line breaks do not count."""
        phrases = (" ".join(phrase.lower().split()) for phrase in self.match)
        patterns = (".{0,200}?".join(map(re.escape, phrase.split("..."))) for phrase in phrases)
        plain = " ".join(text.lower().split())
        hits = filter(None, (re.search(pattern, plain) for pattern in patterns))
        return min((hit.start() for hit in hits), default=None)


@cache
def built_in() -> dict[str, Entry]:
    return read_catalogue(Path(__file__).with_name("catalogue.toml"))


def read_catalogue(file: Path) -> dict[str, Entry]:
    try:
        tables = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the error entries in {file}: {error}") from error
    for name, table in tables.items():
        if not isinstance(table, dict) or set(table) != {"summary", *_LISTS}:
            raise InputError(f"{file}: [{name}] must have summary, match, causes and steps")
        for key in _LISTS:
            if not isinstance(table[key], list) or not all(map(_is_text, table[key])):
                raise InputError(f"{file}: {name}.{key} must be a list of strings with words")
        if not _is_text(table["summary"]):
            raise InputError(f"{file}: {name}.summary must be a string with words")
    return {name: Entry(**table) for name, table in tables.items()}


def _is_text(thing: object) -> bool:
    return isinstance(thing, str) and bool(thing.strip(". \t\n"))


def recognise(text: str, own: dict[str, Entry]) -> list[Finding]:
    """The project's `own` entries first, then the others in the order of the text."""
    text = _COLOUR.sub("", text)
    entries = {**built_in(), **own}
    positions = {name: entry.position_in(text) for name, entry in entries.items()}
    found = sorted((name not in own, at, name) for name, at in positions.items() if at is not None)
    symptom = _last_users_line(_FRAME.findall(text))
    return [_finding(name, entries[name], symptom) for *_, name in found]


def _last_users_line(frames: Iterable[tuple[str, str]]) -> Span | None:
    spans = [Span(file, int(line)) for file, line in frames if file.isprintable()]
    return next((span for span in reversed(spans) if is_users(span.file)), None)


def _finding(name: str, entry: Entry, symptom: Span | None) -> Finding:
    place = [f"raised at {where(symptom)}"] if symptom else []
    return Finding(
        code=CODE,
        severity=Severity.NOTE,
        message=entry.summary,
        symptom=symptom,
        fix=numbered(entry.steps),
        evidence={"entry": name, "causes": entry.causes, "steps": entry.steps},
        notes=(*place, *(f"possible cause: {cause}" for cause in entry.causes)),
    )


def numbered(steps: Iterable[str]) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
