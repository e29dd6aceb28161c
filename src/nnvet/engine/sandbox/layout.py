"""Where a sandbox keeps its files, and the openings that it leaves."""

import json
import os
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Self

# Downloads go through: they are no results, and the full run will want them.
# A variable may name a folder that holds results too, so only the library's own parts are open.
_CACHE_VARIABLES = {
    "HF_HOME": ("hub", "xet", "datasets", "modules"),
    "TORCH_HOME": ("hub",),
    "KERAS_HOME": ("datasets", "models"),
    "XDG_CACHE_HOME": ("huggingface", "torch", "torch_extensions"),
    **dict.fromkeys(("HF_HUB_CACHE", "HF_DATASETS_CACHE", "TFDS_DATA_DIR"), ("",)),
}
_CACHES = (
    "~/.cache/huggingface",
    "~/.cache/torch",
    "~/.cache/torch_extensions",
    "~/.keras",
    "~/.nv",
    "~/.triton",
    "~/tensorflow_datasets",
)
_FILE = "layout.json"


@dataclass(frozen=True)
class Layout:
    """It is stored in `home`, for the sandbox's other processes."""

    folder: Path
    writable: list[Path]  # resolved
    reachable: list[str]  # each a host, a host and its port, or the path of a socket
    view: str = ""  # each has files of its own, and sees nothing that another has written
    edited: list[Path] = field(default_factory=list)  # resolved; the view began with copies

    @property
    def home(self) -> Path:
        return self.folder / self.view

    def store(self) -> None:
        text = json.dumps(astuple(self), default=str)
        (self.home / _FILE).write_text(text)

    @classmethod
    def load(cls, home: Path) -> Self:
        folder, writable, reachable, view, edited = json.loads((home / _FILE).read_text())
        return cls(Path(folder), [*map(Path, writable)], reachable, view, [*map(Path, edited)])


def download_caches() -> list[Path]:
    homes = {variable: home for variable in _CACHE_VARIABLES if (home := os.environ.get(variable))}
    chosen = (Path(home, part) for name, home in homes.items() for part in _CACHE_VARIABLES[name])
    caches = (cache.expanduser().resolve() for cache in (*map(Path, _CACHES), *chosen))
    return [cache for cache in caches if not Path.cwd().is_relative_to(cache)]
