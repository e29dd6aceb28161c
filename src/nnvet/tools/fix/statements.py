"""A statement that may be edited, with the values that were in scope when it ran."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from types import CodeType
from typing import Any

from nnvet.model.location import Span
from nnvet.source.edits import source_of
from nnvet.source.text import span_of, tree_of
from nnvet.tools.fix.values import INTEGER, Look, look_of

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
RAISES = Look("raises")
_DOTTED = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*")
# Code that takes longer is not worth evaluating for each edit: a trial costs about as much.
_QUICK_S = 0.02


class File:
    """The syntax of one of the user's files."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tree = tree_of(name) or ast.Module([], [])
        self.parents: dict[ast.AST, ast.AST] = {}
        self.statements: list[ast.stmt] = []
        self.by_line: dict[int, ast.stmt] = {}  # the innermost statement
        self._index(self.tree)

    def _index(self, parent: ast.AST) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.stmt):
                self.statements.append(node)
                lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                self.by_line.update(dict.fromkeys(lines, node))
            if not isinstance(node, ast.expr):
                self.parents[node] = parent
                self._index(node)

    def span(self, node: ast.expr | ast.stmt) -> Span:
        return span_of(node, Span(self.name, 0))

    def text(self, node: ast.expr | ast.stmt) -> str:
        return source_of(self.span(node))

    def holders(self, node: ast.AST) -> Iterator[ast.AST]:
        """The blocks around a statement, innermost first."""
        while node in self.parents:
            yield (node := self.parents[node])

    def function_of(self, node: ast.stmt) -> ast.AST:
        return next((one for one in self.holders(node) if isinstance(one, FUNCTIONS)), self.tree)

    @cached_property
    def dotted(self) -> Counter[str]:
        """How often each name, such as `x` or `self.heads`, is written, alone or before a dot."""
        code = " ".join(self.text(part) for node in self.statements for part in parts_of(node))
        names = (name.split(".") for name in _DOTTED.findall(code))
        return Counter(".".join(name[:n]) for name in names for n in range(1, len(name) + 1))

    @cached_property
    def reads(self) -> Counter[str]:
        """How often each attribute, such as `self.heads`, is read."""
        parts = (node for node in ast.walk(self.tree) if isinstance(node, ast.Attribute))
        return Counter(ast.unparse(node) for node in parts if isinstance(node.ctx, ast.Load))

    @cached_property
    def calls(self) -> Counter[str]:
        """How often each name or attribute is called."""
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return Counter(ast.unparse(call.func) for call in calls)


file_named = cache(File)


def parts_of(node: ast.stmt) -> list[ast.expr]:
    """The expressions of a statement itself, less those of the blocks under it."""
    match node:
        case ast.Expr(ast.Constant()) | ast.FunctionDef() | ast.ClassDef():
            return []
        case ast.AnnAssign(target, _, value):
            return [target, value] if value else []
    return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]


@dataclass(slots=True)
class Visit:
    """One execution of a statement."""

    globals: Mapping[str, Any]
    locals: dict[str, Any]
    seconds: float = float("inf")


class Statement:
    def __init__(
        self,
        file: File,
        node: ast.stmt,
        visits: Sequence[Visit],
        error: str,
        results: Callable[[], Mapping[ast.AST, Any]],
    ) -> None:
        """`error` is the type of the crash, which some of the statement's code may raise again.

        `results` runs the script, and gives what its expressions gave.
        """
        self.file, self.node, self._error, self._results = file, node, error, results
        self._unknown: set[str] = set()  # code that raises only now that the run is over
        self.function = file.function_of(node)
        self.parents: dict[ast.AST, ast.AST] = {
            child: parent
            for part in parts_of(node)
            for parent in ast.walk(part)
            for child in ast.iter_child_nodes(parent)
        }
        self._is_quick = any(visit.seconds < _QUICK_S for visit in visits)
        self._looks: dict[str, tuple[Look, ...]] = {}
        self._repeatable: dict[str, bool] = {}
        self._texts: dict[ast.AST, str] = {}
        self._scopes = [{**visit.globals, **visit.locals} for visit in visits]
        self._locals = {name for visit in visits for name in visit.locals}
        self._scopes = self._distinct_scopes()

    def _distinct_scopes(self) -> list[dict[str, Any]]:
        """Twin layers repeat each other, so most executions tell nothing new."""
        names = {n for part in parts_of(self.node) for n in _DOTTED.findall(self.text(part))}
        names = {*names, *self._locals}
        distinct: dict[Hashable, dict[str, Any]] = {}
        for scope in self._scopes:
            looks = (self._evaluate(name, scope) for name in names)
            distinct[tuple(look for look in looks if type(look.detail) is not object)] = scope
        return list(distinct.values())

    def text(self, node: ast.expr | ast.stmt) -> str:
        if node not in self._texts:
            self._texts[node] = self.file.text(node)
        return self._texts[node]

    def rewritten(self, node: ast.expr | ast.stmt, parts: Mapping[Any, str]) -> str:
        """The text of `node`, with new text for some of the expressions in it."""
        text = self.text(node).encode()
        starts = [-node.col_offset, *(m.end() for m in re.finditer(b"\n", text))]
        for part in sorted(parts, key=lambda part: (part.lineno, part.col_offset), reverse=True):
            start = starts[part.lineno - node.lineno] + part.col_offset
            end = starts[part.end_lineno - node.lineno] + part.end_col_offset
            text = text[:start] + parts[part].encode() + text[end:]
        return text.decode()

    def has(self, name: str) -> bool:
        return not self._scopes or name in self._scopes[-1]

    def is_local(self, name: str) -> bool:
        return name.partition(".")[0] in self._locals

    def look(self, code: ast.expr | str) -> Look | None:
        """What `code` gave in the last execution, if that can be found out."""
        looks = self.looks(code if isinstance(code, str) else self.text(code))
        if looks and looks[-1] is not RAISES:
            return looks[-1]
        if not isinstance(code, ast.Call | ast.BinOp | ast.Subscript):
            return None
        is_unknown = not looks or self.text(code) in self._unknown
        return look_of(self._results()[code]) if is_unknown and code in self._results() else None

    def looks(self, code: str) -> tuple[Look, ...]:
        """What `code` gives in each execution. Nothing, if it would take long to find out."""
        if code not in self._looks:
            is_cheap = self._is_quick or not self._calls_slow_code(code)
            scopes = self._scopes if is_cheap else []
            self._looks[code] = tuple(self._evaluate(code, scope) for scope in scopes)
        return self._looks[code]

    def _calls_slow_code(self, code: str) -> bool:
        """In a slow statement, only the methods of arrays and numbers are known to be quick."""
        for name in re.findall(r"(?<![\w.])([A-Za-z_][\w.]*)\(", code):
            owner = self.look(name.rpartition(".")[0] or "None")
            if name != "len" and not (owner and owner.dtype):
                return True
        return False

    def is_repeatable(self, code: str) -> bool:
        """Whether `code` can stand for what ran: it has no state, and raises only the crash."""
        if code not in self._repeatable:
            looks = () if self._calls_own_method(code) else self.looks(code)
            again = tuple(self._evaluate(code, scope) for scope in self._scopes) if looks else ()
            is_faithful = RAISES not in looks or (
                self._raised == self._error and RAISES not in looks[:-1]
            )
            self._repeatable[code] = bool(looks) and looks == again and is_faithful
        return self._repeatable[code]

    def _calls_own_method(self, code: str) -> bool:
        """Such a method may answer from what its first call stored, as Flax's `param` does."""
        callees = map(self.look, re.findall(r"\b(self\.\w+)\(", code))
        return any(look and look.kind == "method" for look in callees)

    def _evaluate(self, code: str, scope: dict[str, Any]) -> Look:
        try:
            compiled = _compiled(code)
            copies = {n: scope[n].copy() for n in compiled.co_names if _is_container(scope.get(n))}
            return look_of(eval(compiled, {**scope, **copies} if copies else scope))
        except (Exception, SystemExit) as error:
            self._raised = type(error).__name__
            if self._raised != self._error:
                self._unknown.add(code)
            return RAISES

    @cached_property
    def variables(self) -> dict[str, Look]:
        """The variables, attributes and settings that the statement could have used."""
        names = [name for name in self.file.dotted if self.has(name.partition(".")[0])]
        owned = [name for name in names if self.is_local(name)]
        owners = {name.rpartition(".")[0] for name in owned} - {""}
        for owner in sorted(owners):
            owned += (f"{owner}.{name}" for name in self._numbers_of(owner))
        constants = [name for name in names if "." not in name]
        looks = {name: self.look(name) for name in [*sorted(self._locals), *owned, *constants]}
        return {
            name: look
            for name, look in looks.items()
            if look and name != "_" and "__" not in name and not self._is_of_array(name, look)
        }

    def _numbers_of(self, owner: str) -> list[str]:
        try:
            held = vars(eval(_compiled(owner), self._scopes[-1]))
        except Exception:
            return []
        return [name for name, one in held.items() if type(one) is int and name[0] != "_"]

    def _is_of_array(self, name: str, look: Look) -> bool:
        """`x.T` and `x.data` are ops, not variables."""
        owner = self.look(name.rpartition(".")[0]) if "." in name else None
        return bool(owner and owner.dtype) and look.kind != INTEGER and not name.endswith("shape")


@lru_cache(maxsize=4096)
def _compiled(code: str) -> CodeType:
    return compile(f"({code}\n)", "<edit>", "eval")


def _is_container(thing: object) -> bool:
    return type(thing) in (list, dict, set)
