"""The project's root and its `[tool.nnvet]` table."""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from nnvet.model.errors import InputError

T = TypeVar("T")
# Every key that something reads. docs/configuration.md describes them.
SETTINGS = (
    "data-dir",
    "disable-jit",
    "errors",
    "gpu-memory-growth",
    "ignore",
    "keep-checkpoints",
    "keras-backend",
    "max-data-gb",
    "output-dir",
    "ranks-dir",
    "reachable",
    "seed",
    "storage",
    "tf-log-level",
    "time-limit-hours",
    "writable",
)


@dataclass(frozen=True)
class Config:
    root: Path
    table: Mapping[str, Any]

    def get(self, key: str, kind: type[T]) -> T | None:
        """The setting `key`, which must be of type `kind` if it is there."""
        value = self.table.get(key)
        if kind is float and type(value) is int:
            value = float(value)
        if value is None or type(value) is kind:
            return value
        raise self._wrong(key, f"of type {kind.__name__}")

    def amount(self, key: str) -> float | None:
        amount = self.get(key, float)
        if amount is not None and not amount > 0:
            raise self._wrong(key, "above 0")
        return amount

    def words(self, key: str) -> list[str]:
        words = self.table.get(key, [])
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise self._wrong(key, "a list of strings")
        return words

    def unknown(self) -> dict[str, str]:
        """The keys that nothing reads, each with advice."""
        advice = {}
        for key in sorted(self.table.keys() - SETTINGS):
            close = difflib.get_close_matches(key, SETTINGS, n=1)
            advice[key] = f"write {close[0]}" if close else f"use one of {', '.join(SETTINGS)}"
        return advice

    def _wrong(self, key: str, wanted: str) -> InputError:
        file = self.root / "pyproject.toml"
        return InputError(f"{file}: tool.nnvet.{key} must be {wanted}, not {self.table[key]!r}")


def find_root(start: Path) -> Path | None:
    """The nearest folder from `start` upwards with a pyproject.toml or a .git."""
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / "pyproject.toml").is_file() or (folder / ".git").exists():
            return folder
    return None


def load_config(start: Path | None = None) -> Config:
    start = start or Path.cwd()
    root = find_root(start) or start.resolve()
    file = root / "pyproject.toml"
    if not file.is_file():
        return Config(root, {})
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {error}") from error
    tools = document.get("tool", {})
    table = tools.get("nnvet", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise InputError(f"{file}: tool.nnvet must be a table")
    return Config(root, {key.replace("_", "-"): value for key, value in table.items()})
