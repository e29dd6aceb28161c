"""Gets a model from the user's `build`, and finds the framework that it runs on."""

import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from nnvet.adapters.frameworks import FRAMEWORKS, imported
from nnvet.engine.subject import Subject, seeded
from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Patches
from nnvet.model.errors import InputError
from nnvet.source.frames import claim_for_user, is_users, site_of_error
from nnvet.source.text import where


def load(target: str) -> Any:
    """The thing that `FILE.py:NAME` names."""
    file, _, name = target.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"expected FILE.py:NAME, such as model.py:build, not {target!r}")
    path = Path(file).absolute()
    if not path.is_file():
        raise InputError(f"there is no file {file}")
    module = _import(path)
    if not hasattr(module, name):
        raise InputError(f"{file} defines no {name}")
    return getattr(module, name)


def load_apart(target: str) -> Callable[[], Any]:
    """Load and run another version's `build`, whose helper modules may have the same names."""
    path, modules = sys.path[:], set(sys.modules)
    try:
        result = _result_of(load(target))
    finally:
        sys.path[:] = path
        for name in sys.modules.keys() - modules:
            file = getattr(sys.modules[name], "__file__", None)
            if file and is_users(file):
                del sys.modules[name]
    return lambda: result


def _import(path: Path) -> ModuleType:
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    module = sys.modules[name] = ModuleType(name)
    loader = SourceFileLoader(name, str(path))
    vars(module).update(__file__=str(path), __loader__=loader)
    claim_for_user(str(path))
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]

    def run() -> None:
        exec(loader.source_to_code(path.read_bytes(), str(path)), vars(module))

    _watching_births(f"importing {path.name}", run)
    return module


def built(build: Callable[[], Any]) -> Subject:
    result = _result_of(build)
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise InputError(f"build() must return (model, args), not {type(result).__name__}")
    return subject_of(*result)


def _result_of(build: Callable[[], Any]) -> Any:
    with seeded():
        return _watching_births(f"{getattr(build, '__name__', 'build')}()", build)


def _watching_births(what: str, action: Callable[[], Any]) -> Any:
    """Run the user's code, and note the line that builds each layer."""
    patches = Patches()

    try:
        for name, framework in FRAMEWORKS.items():
            patches.on_undo(when_imported(name, partial(framework.note_construction, patches)))
        return action()
    except (Exception, SystemExit) as error:
        span = site_of_error(error).span
        place = f" at {where(span)}" if span else ""
        raise InputError(f"{what} raised {type(error).__name__}{place}: {error}") from error
    finally:
        patches.undo()


def subject_of(model: Any, args: Any) -> Subject:
    if not callable(model):
        raise InputError(f"the model must be callable, but it is a {type(model).__name__}")
    args = tuple(args) if type(args) in (tuple, list) else (args,)
    for framework in imported().values():
        if (subject := framework.subject(model, args)) is not None:
            return subject
    raise InputError("the arguments hold no array of PyTorch, JAX, Keras or TensorFlow")
