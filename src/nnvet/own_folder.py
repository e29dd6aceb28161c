"""`.nnvet/`, where nnvet leaves files in a project. They hold the user's data."""

from contextlib import suppress
from pathlib import Path

NAME = ".nnvet"


def own_folder(parent: Path = Path()) -> Path:
    """Make the folder in `parent` if need be, such that Git ignores it."""
    folder = parent / NAME
    folder.mkdir(exist_ok=True)
    with suppress(FileExistsError), (folder / ".gitignore").open("x", encoding="utf-8") as file:
        file.write("# Made by nnvet.\n*\n")
    return folder
