"""Whose code a frame runs, and the user's frames on a stack or in a traceback."""

import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import partial
from inspect import unwrap
from opcode import opmap
from pathlib import Path
from tempfile import gettempdir
from traceback import walk_stack, walk_tb
from types import CodeType, FrameType, TracebackType
from typing import Any

from nnvet.model.location import Frame, Site

_PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = [
    Path(folder).resolve()
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
]
_LAUNCHER = str(_PACKAGE / "runner" / "script.py")  # no frame of the user's lies beyond it
_MOST_SITES = 20_000  # recursion and generated code would make it grow for ever
_RAISE = opmap["RAISE_VARARGS"]
# PyG writes methods into temporary files, from its own templates, and AutoGraph its rewritings.
_GENERATED = re.compile(r"(.+_(propagate|edge_updater)_|__autograph_generated_file)\w{8}\.py")
_FRAMEWORKS = ("torch", "jax", "keras", "tensorflow")


class Author(Enum):
    USER = auto()
    LIBRARY = auto()
    NNVET = auto()


_authors: dict[str, Author] = {}
_sites: dict[tuple[int, ...], Site] = {}


def author_of(file: str) -> Author:
    author = _authors.get(file)
    if author is None:
        author = _authors[file] = _classify(file)
    return author


def is_users(file: str) -> bool:
    return author_of(file) is Author.USER


def is_users_function(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    code = getattr(unwrap(function), "__code__", None)
    return code is not None and is_users(code.co_filename)


def claim_for_user(file: str) -> None:
    """Count `file` as the user's wherever it lies, as the script that nnvet was asked to run."""
    _authors[file] = Author.USER


def claim_like(generated: str, original: str) -> None:
    """Count a generated file as the work of whoever wrote the file that it was made from."""
    _authors[generated] = author_of(original)


def _classify(file: str) -> Author:
    if file.startswith("<"):
        typed_in = file.startswith(("<stdin", "<python-input", "<ipython-input"))
        return Author.USER if typed_in else Author.LIBRARY
    path = Path(file).resolve()
    if path.is_relative_to(_PACKAGE):
        return Author.NNVET
    installed = (
        not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        or any(path.is_relative_to(folder) for folder in (*_INSTALLED, *_framework_folders()))
        or (_GENERATED.fullmatch(path.name) and path.parent == Path(gettempdir()).resolve())
        # A console script, such as bin/pytest.
        or path.parent == Path(sysconfig.get_path("scripts")).resolve()
    )
    # Cython frames name a relative .pyx file that is not there.
    return Author.LIBRARY if installed or path.suffix == ".pyx" else Author.USER


def _framework_folders() -> list[Path]:
    """Frameworks count as libraries even when they are run from a source checkout."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in _FRAMEWORKS)
    return [Path(file).resolve().parent for file in files if file]


def site_of(frame: FrameType | None, floor: FrameType | None = None) -> Site:
    """The user's frames from `frame` outwards, stopping short of `floor`. Runs for every op."""
    frames: list[Frame] = []
    key: list[int] = [True]  # first, whether no library frame lies within the user's
    while frame is not None and frame is not floor:
        code = frame.f_code
        author = _authors.get(code.co_filename) or author_of(code.co_filename)
        if author is _USER:
            frames.append((code, frame.f_lasti))
            key += (id(code), frame.f_lasti)
        elif author is _LIBRARY:
            key[0] = bool(key[0] and frames)
        elif code.co_filename == _LAUNCHER:
            break
        frame = frame.f_back
    # One object for each place makes sites quick to compare. It keeps its code's id from reuse.
    known = _sites.get(place := tuple(key))
    if known is None:
        if len(_sites) >= _MOST_SITES:
            _sites.clear()
        known = _sites[place] = Site(tuple(frames), bool(key[0]))
    return known


_USER, _LIBRARY = Author.USER, Author.LIBRARY  # looking up an enum's member is slow


def current_site() -> Site:
    return site_of(sys._getframe(1))


def users_frames() -> list[FrameType]:
    """On this thread's stack, innermost first."""
    return [one for one, _ in walk_stack(sys._getframe()) if is_users(one.f_code.co_filename)]


def constructor_site(instance: object) -> Site:
    """The site of the call that is building `instance`, outside its own chain of `__init__`s."""
    frame = sys._getframe(1)
    while frame.f_back is not None and (
        author_of(frame.f_code.co_filename) is Author.NNVET or _initialises(frame, instance)
    ):
        frame = frame.f_back
    return site_of(frame)


def _initialises(frame: FrameType, instance: object) -> bool:
    code = frame.f_code
    if code.co_name != "__init__" or not code.co_argcount:
        return False
    return frame.f_locals.get(code.co_varnames[0]) is instance


def site_of_instructions(instructions: Iterable[tuple[CodeType, int]]) -> Site:
    """The site of a stack that is given as (code, offset) pairs, innermost first."""
    stack = [pair for pair in instructions if author_of(pair[0].co_filename) is not Author.NNVET]
    frames = tuple(pair for pair in stack if is_users(pair[0].co_filename))
    return Site(frames, bool(frames) and stack[0] is frames[0])


def traceback_entries(entry: TracebackType | None) -> Iterator[TracebackType]:
    """Outermost first."""
    while entry is not None:
        yield entry
        entry = entry.tb_next


def site_of_error(error: BaseException) -> Site:
    stack = [(one.tb_frame.f_code, one.tb_lasti) for one in traceback_entries(error.__traceback__)]
    return site_of_instructions(reversed(stack))


def was_raised_on_purpose(error: BaseException) -> bool:
    """Whether a `raise` or an `assert` made it, and not an operation that went wrong."""
    *_, entry = None, *traceback_entries(error.__traceback__)
    return entry is not None and entry.tb_frame.f_code.co_code[entry.tb_lasti] == _RAISE


def frames_of_error(error: BaseException) -> list[FrameType]:
    """The frames that `error` passed through, innermost first, less nnvet's own."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    return [f for f in reversed(frames) if author_of(f.f_code.co_filename) is not Author.NNVET]


def error_chain(error: BaseException) -> list[BaseException]:
    """`error`, and the errors that it was raised from or during."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    return chain


_START = Path.cwd()


def cell_name(file: str) -> str | None:
    """`In[3]`, if `file` is the name under which IPython compiled a cell. No such file exists."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    shell = get_ipython and get_ipython()
    kind_and_name = shell and shell.compile.format_code_name(file)
    return str(kind_and_name[1]) if kind_and_name else None


def display_path(file: str) -> str:
    """`file` as reports name it: relative to where nnvet started, if it lies below."""
    if cell := cell_name(file):
        return cell
    path = Path(os.path.normpath(file))
    return str(path.relative_to(_START)) if path.is_relative_to(_START) else file
