"""The folders that a bisection's trial may change."""

from pathlib import Path

from nnvet.config import Config


def writable_folders(config: Config) -> list[Path]:
    return [config.root / name for name in config.words("writable")]
