"""Follows the user's statements, for what no framework hears: Python, NumPy, and who built what."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePath
from types import CodeType, FrameType, ModuleType
from typing import Any

from nnvet.analysis.trees import CONTAINERS, flatten
from nnvet.hooks.identity import IdentityMap
from nnvet.model.location import Site, Span
from nnvet.source.frames import Author, author_of, current_site, is_users, site_of, users_frames
from nnvet.tools.compare.graph import Graph, as_integers, plain_numbers, settings_of
from nnvet.tools.compare.recording import Call, Role
from nnvet.tools.compare.syntax import Statement, looked_up, statements_in

# Between two steps. A loop that makes a data set would fill the graph, and says the same each time.
_MOST_VISITS = 100
_MOST_LINES = 300_000  # about a second's worth; ops are still heard after that
_MOST_CALLS = 5_000
_MOST_LOOSE = 48  # of a statement's values that nothing in it has used yet
_MOST_BOUND = 16

SET_ORDER = "set"  # the name of a node whose statement makes a set


@dataclass
class _Frame:
    """One of the user's, and what its present statement has read and made."""

    frame: FrameType
    statement: Statement | None = None
    is_followed: bool = False
    reads: list[int] = field(default_factory=list)
    generators: list[object] = field(default_factory=list)
    loose: dict[int, None] = field(default_factory=dict)
    first: int = 0  # the number of its first node


class Statements:
    def __init__(self, graph: Graph, guarded: Callable[..., Any]) -> None:
        """`guarded` wraps a function, so that it runs unheard and cannot raise."""
        self._graph = graph
        self._frames: list[_Frame] = []
        self._visits: Counter[Statement] = Counter()
        self._lines = 0
        self._integers: dict[tuple[str, int], int] = {}  # equal ones share one object
        self._states: IdentityMap[Any, int] = IdentityMap()
        self.built: IdentityMap[Any, Call] = IdentityMap()
        self._closures: dict[tuple[str, str], Call] = {}
        self.calls: dict[object, tuple[Call, Site]] = {}
        self._latest: dict[Site, Call] = {}
        self.files: dict[str, None] = {}
        self._step, self._called = guarded(self._step_in), guarded(self._note_call)
        self.is_muted = False

    def switch(self, is_on: bool, is_resumed: bool) -> None:
        self._frames.clear()
        stack = users_frames()
        for frame in islice(stack, len(current_site().frames) * is_resumed):
            if _is_followed(frame.f_code) and frame.f_trace in (None, self._follow):
                frame.f_trace = self._follow if is_on else None
                self._frames[:0] = [_Frame(frame)] * is_on
        if sys.gettrace() in (None, self._enter):  # a debugger or a coverage tool keeps its place
            sys.settrace(self._enter if is_on else None)

    def renew(self) -> None:
        self._visits.clear()
        self._lines = 0

    def _enter(self, frame: FrameType, event: str, _: Any) -> Any:
        if self.is_muted:
            return None
        code = frame.f_code
        author = author_of(code.co_filename)
        if author is Author.LIBRARY:
            statement = self._frames and self._frames[-1].statement
            is_named = statement and code.co_name in statement.callees
            if is_named or code.co_name == "__init__" or code.co_cellvars:
                self._called(frame)
        elif _is_followed(code):
            self.files[code.co_filename] = None
            self._frames.append(_Frame(frame))
            return self._follow
        return None

    def _follow(self, frame: FrameType, event: str, result: Any) -> Any:
        if self._frames and self._frames[-1].frame is frame:
            self._lines += 1
            if self._lines < _MOST_LINES and self._graph.room > 0 and event != "exception":
                self._step(self._frames[-1], event, result)
            if event == "return":
                self._frames.pop()
        return self._follow

    def _step_in(self, running: _Frame, event: str, result: Any) -> None:
        frame = running.frame
        statement = statements_in(frame.f_code.co_filename).get(frame.f_lineno)
        if event == "line" and statement is running.statement:
            return
        made = self._finish(running, result) if running.is_followed else []
        if event == "return":
            self.note(made, (), depth=2)
            return
        running.statement, running.is_followed = statement, False
        running.reads, running.generators, running.loose = [], [], {}
        if statement is not None:
            self._visits[statement] += 1
            if self._visits[statement] <= _MOST_VISITS:
                self._begin(running, statement)

    def _begin(self, running: _Frame, statement: Statement) -> None:
        frame, graph = running.frame, self._graph
        running.is_followed, running.first, variables = True, len(graph.nodes), frame.f_locals
        for expression in statement.reads:
            thing = looked_up(expression, variables, frame)
            if type(thing) is int:
                node = self._integers.get((_name_of(expression), thing))
                running.reads += [] if node is None else [node]
                continue
            for part in _parts_of(thing):
                if graph.state_of(part) is not None:
                    running.generators.append(part)
                is_new = part not in graph.holders and not graph.opened
                node = None if is_new else self.node_of(part, has_causes=False)
                running.reads += [] if node is None else [node]

    def _finish(self, running: _Frame, result: Any) -> list[int]:
        """Gives the nodes of `result`."""
        frame, statement, graph = running.frame, running.statement, self._graph
        assert statement
        site, variables = self._site(running), frame.f_locals
        causes = [*running.reads, *running.loose]
        causes += graph.draws(site, causes)
        for generator in running.generators:
            self._generator(generator, site, causes)
        name = SET_ORDER if statement.has_set else "statement"
        is_lambda = frame.f_code.co_name == "<lambda>"
        for expression in () if is_lambda else (*statement.targets, *statement.touched):
            thing = looked_up(expression, variables, frame)
            is_touched = expression in statement.touched
            if type(thing) is int and expression in statement.targets:
                key = _name_of(expression), thing
                self._integers[key] = graph.add(name, Role.STATEMENT, site, causes, thing)
            elif not (is_touched and isinstance(thing, int | float | str | tuple)) or (
                expression in statement.targets
            ):
                self._settle(thing, name, site, causes, is_touched, statement.is_loop)
        return self._settle(result, name, site, causes, False, False)

    def _settle(
        self, thing: Any, name: str, site: Site, causes: list[int], is_touched: bool, is_loop: bool
    ) -> list[int]:
        """The nodes of what a statement has bound, which are new where it made the values."""
        graph, nodes = self._graph, []
        for part in _parts_of(thing):
            node, is_whole = graph.holders.get(part), part is thing
            is_text = isinstance(part, str | PurePath)
            if graph.state_of(part) is not None:
                node = self._generator(part, site, causes)
            elif node is not None and (
                graph.tap_of(part) or not ((is_whole and is_touched) or is_text)
            ):
                if type(part) is float:
                    node = graph.add(name, Role.STATEMENT, site, [*causes, node], part)
                elif not is_touched and len(bound := graph.nodes[node].bound) < _MOST_BOUND:
                    graph.nodes[node].bound = (*bound, *site.spans[:1])
            elif is_loop and isinstance(part, str | PurePath):
                node = graph.add(name, Role.STATEMENT, site, causes, [part])
            elif graph.tap_of(part) or plain_numbers(part) is not None:
                node = graph.add(name, Role.STATEMENT, site, [*causes, node], part)
            elif isinstance(part, str):
                node = graph.add(name, Role.MOVED, site, causes, None) if causes else None
            elif node is None and hasattr(type(part), "__weakref__"):  # or it would be kept alive
                plain = (one for one in causes if graph.nodes[one].role in _PYTHONS)
                node = graph.add(name, Role.MOVED, site, plain, None)
            if node is not None:
                nodes.append(node)
                if type(part) is not int:
                    graph.holders[part] = node
        return nodes

    def _generator(self, thing: object, site: Site, causes: Sequence[int]) -> int:
        graph = self._graph
        state, node = graph.state_of(thing), graph.holders.get(thing)
        if node is None or self._states.get(thing) != state:
            role = Role.CARRIED if node is not None and node < graph.opened else Role.GENERATOR
            name = "new generator" if node is None else "generator"
            node = graph.add(name, role, site, [node, *causes], as_integers(state))
            graph.holders[thing], self._states[thing] = node, state or 0
        return int(node)

    def node_of(self, thing: object, has_causes: bool = True) -> int | None:
        """Data that is new here was made by the running statement, or by untraced steps."""
        graph = self._graph
        if tap := graph.tap_of(thing):
            tap.refresh(thing)
        elif graph.state_of(thing) is not None:
            return self._generator(thing, site_of(sys._getframe()), ())
        node: int | None = graph.holders.get(thing)
        if (node is not None and node >= graph.opened) or type(thing) is int:
            return node
        if not tap and plain_numbers(thing) is None:
            return node
        is_early = graph.opened and graph.stretch == graph.nodes[graph.opened - 1].stretch
        role = Role.CARRIED if node is not None or is_early or not has_causes else Role.STATEMENT
        causes = self.causes() if has_causes and node is None else [node]
        if node is None and not len(getattr(thing, "shape", [0])):  # a library's own constant
            causes = list(filter(graph.is_plain, causes))
        node = graph.holders[thing] = graph.add(
            "data", role, site_of(sys._getframe()), causes, thing
        )
        return node

    def causes(self) -> list[int | None]:
        return [*self._frames[-1].reads, *self._frames[-1].loose] if self._frames else []

    def note(self, made: Iterable[int], used: Iterable[int], depth: int = 1) -> None:
        """The running statement has made these values from those."""
        if len(self._frames) >= depth:
            loose = self._frames[-depth].loose
            for node in used:
                loose.pop(node, None)
            loose.update(dict.fromkeys(made))
            while len(loose) > _MOST_LOOSE:
                del loose[next(iter(loose))]

    def _site(self, running: _Frame) -> Site:
        assert running.statement
        span, function = running.statement.span, running.frame.f_code.co_qualname
        place = Span(span.file, span.line, span.end_line, span.column, span.end_column, function)
        return Site((place, *site_of(running.frame.f_back).frames))

    def _note_call(self, frame: FrameType) -> None:
        code, name = frame.f_code, frame.f_code.co_name
        statement = self._frames[-1].statement if self._frames else None
        is_class = name == "__init__" and code.co_argcount > 0
        is_factory = name == code.co_qualname and name[0].isalpha() and code.co_cellvars
        is_named = statement and name in statement.callees
        if not (is_class or is_factory or is_named) or not _is_near(frame):
            return
        given = frame.f_locals
        made = given.get(code.co_varnames[0]) if is_class else None
        if len(self.calls) >= _MOST_CALLS or (is_class and not _is_librarys(made)):
            return
        site, rest = site_of(frame), given.get("kwargs")
        settings = settings_of(given | (rest if type(rest) is dict else {}))
        if (
            made in self.built
        ):  # a wrapper has handed on to the real constructor, or that to its base
            if (known := self.built[made]).name == type(made).__name__:
                known.settings = settings | known.settings
            return
        title = type(made).__name__ if is_class else name
        is_direct = is_class and frame.f_back and is_users(frame.f_back.f_code.co_filename)
        if is_direct or (statement and title in statement.callees):
            call = Call(title, (), settings, is_class)
            call = self.calls.setdefault((site, title, repr(settings)), (call, site))[0]
            self._latest[site] = call
        # What a library builds for itself, such as the parts of an optimizer, goes by that call.
        if is_class and site in self._latest and hasattr(type(made), "__weakref__"):
            self.built[made] = self._latest[site]
        elif is_factory and site in self._latest:
            self._closures[code.co_filename, name] = self._latest[site]

    def maker_of(self, frame: FrameType | None, codes: Sequence[CodeType]) -> Call | None:
        """The call that built the innermost layer, optimizer or closure that is at work."""
        for code in codes:
            outer, is_inner, _ = code.co_qualname.partition(".<locals>")
            if is_users(code.co_filename):
                break
            if is_inner and (call := self._closures.get((code.co_filename, outer))):
                return call
        while frame and not is_users(frame.f_code.co_filename):
            is_method = frame.f_code.co_varnames[:1] == ("self",)
            is_librarys = is_method and author_of(frame.f_code.co_filename) is Author.LIBRARY
            if is_librarys and (worker := frame.f_locals.get("self")) in self.built:
                return self.built[worker]
            frame = frame.f_back
        return None


_PYTHONS = (Role.STATEMENT, Role.GENERATOR)


def _is_near(frame: FrameType | None, most: int = 8) -> bool:
    """Whether the user's line is only a few wrappers away. Deeper calls are a library's own."""
    for _ in range(most):
        if (frame := frame and frame.f_back) and is_users(frame.f_code.co_filename):
            return True
    return False


def _is_librarys(thing: object) -> bool:
    module = type(thing).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or "<"
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return not is_standard and author_of(file) is Author.LIBRARY


def _is_followed(code: CodeType) -> bool:
    is_whole = not code.co_name.startswith("<") or code.co_name in ("<module>", "<lambda>")
    return is_whole and is_users(code.co_filename)


def _name_of(expression: Any) -> str:
    return str(getattr(expression, "id", None) or getattr(expression, "attr", ""))


def _parts_of(thing: Any) -> list[Any]:
    """`thing`, and the arrays in it if it is a small container."""
    if thing is None or isinstance(thing, bool | ModuleType) or callable(thing):
        return []
    inner = flatten(thing, 24, 4) if isinstance(thing, CONTAINERS) else ()
    return [*(one for one in inner if hasattr(type(one), "shape")), thing]
