"""Runs edited code again inside a trial, which takes milliseconds where a new trial takes seconds.

Such a run shares the process with those before it, so it only screens. The engine gives the proof.
"""

import __future__

import ast
import builtins
import gc
import io
import linecache
import os
import re
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType, ModuleType

import psutil

from nnvet.adapters.state import imported_states
from nnvet.hooks.patches import Setting
from nnvet.model.changes import EditSource
from nnvet.model.location import Span
from nnvet.source.edits import edited
from nnvet.source.frames import is_users, site_of_error
from nnvet.tools.fix.statements import FUNCTIONS, File, file_named

_COUNTER = "__nnvet_count__"
_MODULE_KEYS = ("__file__", "__spec__", "__package__", "__loader__", "__cached__", "__builtins__")
_PASSING = re.compile(r"0x\w+|(?<=\w)_\d+\b")  # an address, or the number in `dense_2`
_seeded: dict[str, object] = {}


class Interrupt(BaseException):
    """Ends a run that has shown enough. The script's `except Exception` lets it pass."""


@dataclass
class Ended:
    error: BaseException | None  # None also for a run that was interrupted
    is_finished: bool
    printed: str
    count: int  # how often the counted statement began
    seconds: float

    @property
    def crash(self) -> object:
        """Equal for two runs that failed alike."""
        if self.error is None:
            return None
        span = site_of_error(self.error).span
        return type(self.error).__name__, _PASSING.sub("", str(self.error)), span and span.line

    @property
    def outermost_line(self) -> int | None:
        spans = site_of_error(self.error).spans if self.error else ()
        return spans[-1].line if spans else None


def counting(file: File, node: ast.stmt) -> tuple[EditSource, ...]:
    """The edit that has `Ended.count` count a statement, unless that is a block."""
    start = Span(file.name, node.lineno, node.lineno, node.col_offset, node.col_offset)
    is_block = hasattr(node, "body") or isinstance(node, ast.Match)
    return () if is_block else (EditSource(start, f"{_COUNTER}(); "),)


def attempt(action: Callable[[], object], seconds: float) -> Ended:
    """Run `action` from the same random state as every other, for at most this long."""
    counted: list[None] = []
    vars(builtins)[_COUNTER] = lambda: counted.append(None)
    printed = io.TextIOWrapper(io.BytesIO(), "utf-8", "replace")
    error: BaseException | None = None
    is_finished, began = False, time.monotonic()
    reseed()
    try:
        with redirect_stdout(printed), redirect_stderr(_NOWHERE), _alarm(seconds):
            action()
        is_finished = True
    except Interrupt:
        pass
    except SystemExit as exit:
        error, is_finished = (exit.__context__ or exit) if exit.code else None, not exit.code
    except Exception as raised:
        error = raised
    printed.seek(0)
    return Ended(error, is_finished, printed.read(), len(counted), time.monotonic() - began)


_NOWHERE = open(os.devnull, "w")  # noqa: SIM115, PTH123 (a logger may keep it for good)


def reseed() -> None:
    """To restore a state is many times quicker than to seed."""
    for name, state in imported_states().items():
        if _seeded.get(name) is None:
            state.seed(0)
            _seeded[name] = state.random_state()
        else:
            state.set_random_state(_seeded[name])


def eagerly() -> ExitStack | None:
    """Until it is closed, the user's lines run where a tracer sees them. None if they all did."""
    stack, contexts = ExitStack(), [state.eagerly() for state in imported_states().values()]
    for context in filter(None, contexts):
        stack.enter_context(context)
    return stack if any(contexts) else None


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> None:
        raise Interrupt

    if not hasattr(signal, "setitimer"):  # Windows: the trial's own time limit has to do
        yield
        return
    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1.0)  # and again, if a bare `except` takes it
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def limit_memory() -> None:
    """An edited size may ask for all the memory there is. Then that edit fails, and no more."""
    if psutil.LINUX:
        process = psutil.Process()
        own, hard = process.rlimit(psutil.RLIMIT_DATA)
        most = process.memory_info().data + psutil.virtual_memory().available // 2
        process.rlimit(psutil.RLIMIT_DATA, (most if own < 0 else min(own, most), hard))


class LiveScript:
    """The script in this process. Its modules stay imported, and their functions can be edited."""

    def __init__(self, start: Callable[[], None], forget_files: Callable[[], None]) -> None:
        self._start, self._forget_files = start, forget_files
        self._folder, self._argv = os.getcwd(), [""]  # noqa: PTH109
        self._main: dict[str, object] = {}
        self._functions: dict[str, list[FunctionType]] = defaultdict(list)

    def run(self) -> None:
        """From the top. After the first time, the script's text is read from `linecache`."""
        if not self._main:
            try:
                return self._start()
            finally:
                main = vars(sys.modules["__main__"])
                self._main, self._argv = {key: main.get(key) for key in _MODULE_KEYS}, sys.argv[:]
        os.chdir(self._folder)
        self._forget_files()
        sys.argv = self._argv[:]
        module = sys.modules["__main__"] = ModuleType("__main__")
        vars(module).update(self._main)
        source = "".join(linecache.getlines(self.file))
        return exec(compile(source, self.file, "exec", dont_inherit=True), vars(module))

    @property
    def file(self) -> str:
        return str(self._main["__file__"])

    def find_functions(self) -> None:
        """Call after the first run, for `editing` to know them."""
        for thing in gc.get_objects():
            if type(thing) is FunctionType and is_users(thing.__code__.co_filename):
                self._functions[thing.__code__.co_filename].append(thing)

    def can_edit(self, edits: Sequence[EditSource]) -> bool:
        """Not a config file, nor what a module runs as it is imported."""
        return all(edit.span.file == self.file or _function_around(edit.span) for edit in edits)

    @contextmanager
    def editing(self, edits: Sequence[EditSource]) -> Iterator[None]:
        """Raises SyntaxError for edits that do not give Python."""
        codes: dict[FunctionType, CodeType] = {}
        entries = {edit.span.file: linecache.cache[edit.span.file] for edit in edits}
        by_function, texts = defaultdict(list), {}
        for edit in edits:
            by_function[edit.span.file, _function_around(edit.span)].append(edit)
        for (file, node), own in by_function.items():
            codes |= self._recompiled(file, node, own) if node else {}
        for file in entries:
            own = [edit for edit in edits if edit.span.file == file]
            texts[file] = edited("".join(linecache.getlines(file)), own)
        originals = {function: function.__code__ for function in codes}
        try:
            for function, code in codes.items():
                function.__code__ = code
            for file, text in texts.items():  # AutoGraph and TorchScript compile from the text
                linecache.cache[file] = (len(text), None, io.StringIO(text).readlines(), file)
            with Setting(linecache, "updatecache", partial(_kept, texts, linecache.updatecache)):
                yield
        finally:
            linecache.cache.update(entries)
            for function, code in originals.items():
                function.__code__ = code

    def _recompiled(
        self, name: str, node: ast.stmt, edits: list[EditSource]
    ) -> dict[FunctionType, CodeType]:
        """Only the one function is compiled, on its own lines and in its own class."""
        file, last = file_named(name), node.end_lineno or node.lineno
        first = min(one.lineno for one in [node, *getattr(node, "decorator_list", [])])
        owner = next((one.name for one in file.holders(node) if isinstance(one, ast.ClassDef)), "")
        opening = [f"class {owner}:\n" if owner else "if True:\n"] if node.col_offset else []
        lines = ["\n"] * (first - 1 - len(opening)) + opening
        source = edited("".join(lines + linecache.getlines(name)[first - 1 : last]), edits)
        flags = __future__.annotations.compiler_flag
        compiled = defaultdict(list)
        for code in _codes_in(compile(source, name, "exec", flags, dont_inherit=True)):
            compiled[code.co_name, code.co_freevars].append(code)
        return {
            function: found[0]
            for function in self._functions[name]
            if first <= (old := function.__code__).co_firstlineno <= last
            if len(found := compiled[old.co_name, old.co_freevars]) == 1
        }


def _kept(
    files: Collection[str], update: Callable[..., list[str]], file: str, *args: object
) -> list[str]:
    """AutoGraph has the text read anew from the disk, which would undo the edits."""
    is_edited = file in files and file in linecache.cache
    return linecache.getlines(file) if is_edited else update(file, *args)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes_in(inner)


def _function_around(span: Span) -> ast.stmt | None:
    """The outermost function whose body holds `span`."""
    file = file_named(span.file)
    node = file.by_line.get(span.line)
    holders = [one for one in file.holders(node) if isinstance(one, FUNCTIONS)] if node else []
    is_inside = holders and (span.end_line or span.line) <= (holders[-1].end_lineno or 0)
    return holders[-1] if is_inside else None
