"""What the sandbox kept the script from doing: the list, and the lines that a report has on it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from nnvet.analysis.wording import listed
from nnvet.model.effects import Effect, Held
from nnvet.model.findings import Check, Status
from nnvet.source.frames import display_path

_LINES = {
    "commands": ("not run", (Effect.COMMAND,)),
    "network": ("not sent", (Effect.REQUEST, Effect.CONNECTION)),
    "blocked-changes": ("refused", (Effect.CHANGE, Effect.SIGNAL)),
}
_WORDS = {
    Effect.COMMAND: "`{}`",
    Effect.REQUEST: "{}",
    Effect.CONNECTION: "a connection to {}",
    Effect.CHANGE: "a change to {}",
    Effect.SIGNAL: "a signal to {}",
}
_MOST = 1000  # from one process


class Journal:
    """Every process of a sandbox adds to it."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "held.jsonl"
        self._noted: set[Held] = set()

    def note(self, effect: Effect, target: str, place: str = "") -> None:
        held = Held(effect, target, place)
        if held not in self._noted and len(self._noted) < _MOST:
            self._noted.add(held)
            with self._file.open("a") as file:
                file.write(json.dumps([effect, target, place]) + "\n")

    def read(self) -> list[Held]:
        text = self._file.read_text() if self._file.exists() else ""
        entries = map(json.loads, text.split("\n")[:-1])  # the last may be half written
        return list(dict.fromkeys(Held(Effect(effect), *rest) for effect, *rest in entries))


def checks(held: Sequence[Held]) -> Iterator[Check]:
    for name, (verb, effects) in _LINES.items():
        if texts := [text(one) for one in held if one.effect in effects]:
            yield Check(name, Status.NOT_CHECKED, f"{verb}: {listed(texts, most=5)}")


def facts(held: Sequence[Held]) -> list[dict[str, str | None]]:
    return [{"effect": one.effect, "target": _target(one), "at": one.place or None} for one in held]


def text(held: Held) -> str:
    return _WORDS[held.effect].format(_target(held)) + (held.place and f" at {held.place}")


def _target(held: Held) -> str:
    return display_path(held.target) if held.effect is Effect.CHANGE else held.target
