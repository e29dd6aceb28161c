"""Keeps secrets out of all that nnvet shows. Every reporter passes its text through here."""

import dataclasses
import os
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from nnvet.model.findings import Report
from nnvet.model.location import Span
from nnvet.report import credentials
from nnvet.source.text import line_at

MASK = "***"
# A shorter secret would be found in any text, so it is masked only beside its name.
_SHORTEST = 6
# This much of a secret's start gives it away, in a text that was cut short.
_TELLING = 12
_NOT_PROSE = ("code", "explains", "trail", "proposals")

Surroundings = tuple[tuple[tuple[str, str], ...], tuple[str, ...]]


def _surroundings() -> Surroundings:
    return tuple(os.environ.items()), (*sys.orig_argv, *sys.argv)


# A script may take a key out of its environment once it has read it.
_AT_START = _surroundings()


def masked(text: str) -> str:
    return _masked(text, _known())


def masked_report(report: Report) -> Report:
    """A copy. Codes and places stay as they are, since programs go by them."""
    known = _known()
    copy: Report = _copy(dataclasses.replace(report, extras={}), known)
    copy.extras = {key: _copy(part, known) for key, part in report.extras.items()}
    return copy


def masked_line(file: str, line: int) -> str:
    """A line of source. A secret keeps its width, so that the columns of spans still hold."""
    source = line_at(file, line)
    for start, end in _stretches(source, _known()):
        source = source[:start] + "*" * (end - start) + source[end:]
    return source


def _copy(thing: Any, known: frozenset[str]) -> Any:
    if isinstance(thing, Enum | Span):
        return thing
    if isinstance(thing, str | PurePath | BaseException):
        return _masked(str(thing), known)
    if isinstance(thing, Mapping):
        return {_copy(key, known): _copy(part, known) for key, part in thing.items()}
    if isinstance(thing, list | tuple):
        parts = [_copy(part, known) for part in thing]
        return parts if isinstance(thing, list) else tuple(parts)
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        names = (one.name for one in dataclasses.fields(thing) if one.init)
        fields = {n: _copy(getattr(thing, n), known) for n in names if n not in _NOT_PROSE}
        return dataclasses.replace(thing, **fields)
    return thing


@lru_cache(maxsize=4096)
def _masked(text: str, known: frozenset[str]) -> str:
    pieces, position = [], 0
    for start, end in sorted(_stretches(text, known)):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def _stretches(text: str, known: frozenset[str]) -> Iterator[credentials.Stretch]:
    yield from credentials.in_text(text)
    for secret in known:
        start = text.find(secret[:_TELLING])
        while start >= 0:
            end = start + len(os.path.commonprefix([secret, text[start:]]))  # noqa: RUF071
            if (
                end - start == len(secret)
                or text[end : end + 3] in ("", "...")
                or text[end] in "…\n"
            ):
                yield start, end
            start = text.find(secret[:_TELLING], start + 1)


def _known() -> frozenset[str]:
    return _secrets_in(_AT_START) | _secrets_in(_surroundings())


@lru_cache(maxsize=4)
def _secrets_in(surroundings: Surroundings) -> frozenset[str]:
    """With the spellings that they have in a URL and in a `repr`."""
    variables, words = surroundings
    found = (*credentials.in_environment(dict(variables)), *credentials.in_arguments(words))
    return frozenset(
        spelling
        for secret in found
        if len(secret) >= _SHORTEST
        for spelling in (secret, repr(secret)[1:-1], quote(os.fsencode(secret), safe=""))
    )
