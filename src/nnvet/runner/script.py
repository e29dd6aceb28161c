"""Runs a script or a module as `python` would."""

import builtins
import importlib.util
import pkgutil
import runpy
import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from nnvet.model.changes import EditSource
from nnvet.model.errors import InputError
from nnvet.runner.shadows import give_way_to
from nnvet.source.frames import claim_for_user


@dataclass(frozen=True)
class Target:
    """A script's path or a module's name, with its arguments."""

    name: str
    args: tuple[str, ...] = ()
    is_module: bool = False
    edits: tuple[EditSource, ...] = ()  # that each trial of it has, beneath its own

    @classmethod
    def checked(cls, name: str, args: tuple[str, ...], is_module: bool) -> "Target":
        if is_module:
            _require_module(name)
        elif not _is_importable_folder(name):
            try:
                Path(name).open("rb").close()
            except OSError as error:
                raise InputError(f"cannot open the script {name}: {error.strerror}") from error
        return cls(name, args, is_module)

    @property
    def words(self) -> list[str]:
        """The target as a command line gives it."""
        return [*(["-m"] if self.is_module else []), self.name, *self.args]

    @property
    def folder(self) -> Path:
        return Path.cwd() if self.is_module else Path(self.name).resolve().parent

    def execute(self) -> None:
        """Run as `__main__`, which the target stays, for pickling and for exit handlers."""
        main = ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={})
        sys.modules["__main__"] = main
        sys.argv = ["-m" if self.is_module else self.name, *self.args]
        # Unlike runpy's public functions, this one is what `python -m` itself calls.
        run_as_main = vars(runpy)["_run_module_as_main"]
        if self.is_module:
            _put_first_on_path(self.folder)
            run_as_main(self.name)
        elif _is_importable_folder(self.name):
            _put_first_on_path(Path(self.name).absolute())
            run_as_main("__main__", alter_argv=False)
        else:
            _put_first_on_path(self.folder)
            _run_file(str(Path(self.name).absolute()), main)


class _ScriptLoader(SourceFileLoader):
    def path_stats(self, path: str) -> NoReturn:
        raise OSError("a script has no bytecode cache")


def _run_file(file: str, main: ModuleType) -> None:
    claim_for_user(file)
    vars(main).update(__file__=file, __cached__=None, __loader__=SourceFileLoader("__main__", file))
    try:
        code = _ScriptLoader("__main__", file).get_code("__main__")
    except SyntaxError as error:
        raise error.with_traceback(None) from None  # Python shows no frame of the loader's
    assert code is not None
    exec(code, vars(main))


def _put_first_on_path(folder: Path) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = str(folder)
        give_way_to(sys.path[:1], sys.path[1:])


def _is_importable_folder(name: str) -> bool:
    """A folder or zip file with a `__main__.py`."""
    importer = pkgutil.get_importer(name)
    return importer is not None and importer.find_spec("__main__") is not None


def _require_module(name: str) -> None:
    """Looks for the module without importing its parents, which would run the user's code."""
    top, *rest = name.split(".")
    path = sys.path if sys.flags.safe_path else [str(Path.cwd()), *sys.path[1:]]
    spec = (PathFinder.find_spec(top, path) or importlib.util.find_spec(top)) if top else None
    for part in rest:
        folders = (spec and spec.submodule_search_locations) or []
        finders = filter(None, map(pkgutil.get_importer, folders))
        spec = next(filter(None, (finder.find_spec(part) for finder in finders)), None)
    if spec is None:
        raise InputError(f"no module named {name}")
