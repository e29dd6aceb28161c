"""The list of what was held back, to which every process of a sandbox adds."""

import json
from pathlib import Path

from nnvet.model.effects import Effect, Held

_MOST = 1000  # from one process


class Journal:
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
