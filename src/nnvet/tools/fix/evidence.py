"""What the rest of the user's code says for an edit, or against it, before it is tried."""

import ast
import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

from nnvet.tools.fix.statements import File, Statement, parts_of
from nnvet.tools.fix.values import ARRAY, LAYER

Tokens = tuple[str, ...]

_TOKEN = re.compile(r"#.*|,\s*(?=[)\]])|(-?\d+|\w+|//|\*\*|\.\.\.|[^\s'\"])")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_][\w.]*(?![\w.]|\s*=[^=])")
# A variable or an attribute of `self`. Ops and keywords keep their names.
_VARIABLE = re.compile(r"(?<![\w.])(?:self\.\w+|(?!None\b)[A-Za-z_]\w*(?![\w(]|=[^=]))")
# To ask an array for its size, type or device is not to use it.
_QUESTIONS = ("shape", "size", "ndim", "dim", "dtype", "device")
_ASKED = re.compile(rf"(?<![\w.])(?!self\.\w+\b(?!\.))[\w.]+\.({'|'.join(_QUESTIONS)})\b")
_PASSED_ON = re.compile(r"\b(\w+)(?:=(?:\w+\.)*| = (?!self\.)(?:\w+\.)+)\1\b(?![.(\[])")
_LENGTHS = (3, 5, 8)  # in tokens: an op with an argument, a call, a short chain of calls
_ELSEWHERE = 0.7  # the weight of a phrase in another function, against one in the same


def _views(code: str) -> tuple[Tokens, Tokens]:
    """As written, and without names, so that the lines for `q`, `k` and `v` read the same."""
    written, nameless = (
        ("^", *filter(None, _TOKEN.findall(text)), "$") for text in (code, _VARIABLE.sub("_", code))
    )
    return written, nameless


def _phrases(tokens: Tokens, start: int = 0, tail: int = 0) -> list[set[Tokens]]:
    """The whole, and the runs of each length that touch what is between `start` and the `tail`."""
    groups = [{tokens}]
    for length in _LENGTHS:
        near = tokens[max(start - length + 1, 0) : len(tokens) - tail + length - 1]
        runs = {near[first : first + length] for first in range(len(near) - length + 1)}
        groups.append(runs or {tokens})
    return groups


def _head_of(file: File, node: ast.stmt) -> str:
    """The text of a statement, less the blocks under it."""
    is_simple = not hasattr(node, "body")
    return file.text(node) if is_simple else " ".join(map(file.text, parts_of(node)))


def _all_phrases(code: str) -> set[Tokens]:
    return set().union(*(group for view in _views(code) for group in _phrases(view)))


class Phrases:
    """In how many of the project's statements each run of tokens stands."""

    def __init__(self, files: Iterable[File]) -> None:
        self.anywhere: Counter[Tokens] = Counter()
        self.within: dict[ast.AST, Counter[Tokens]] = {}
        for file in files:
            for node in filter(parts_of, file.statements):
                phrases = _all_phrases(_head_of(file, node))
                self.anywhere.update(phrases)
                self.within.setdefault(file.function_of(node), Counter()).update(phrases)


class Evidence:
    """About the edits of one statement."""

    def __init__(self, statement: Statement, phrases: Phrases) -> None:
        self._statement = statement
        self.code = _head_of(statement.file, statement.node)
        self._views = _views(self.code)
        near, own = phrases.within.get(statement.function, Counter()), _all_phrases(self.code)
        # The statement is no witness for itself.
        self._sources = [
            (counts.keys(), {phrase for phrase in own if counts[phrase] == 1}, weight)
            for counts, weight in ((phrases.anywhere, _ELSEWHERE), (near, 1 - _ELSEWHERE))
        ]
        self._names = self._names_read(self.code)
        self._loss, self._before = cache(self._loss_of), cache(self._familiarity)

    def edited(self, node: ast.expr, text: str) -> str:
        """`code`, with `text` in the place of `node`."""
        statement = self._statement
        if not hasattr(statement.node, "body"):
            return statement.rewritten(statement.node, {node: text})
        return " ".join(
            statement.rewritten(part, {node: text} if node in ast.walk(part) else {})
            for part in parts_of(statement.node)
        )

    def agreement(self, edited: str) -> float:
        """From -1 to 1: how much more the statement then reads like the lines around it."""
        gain = 0.0
        for old, new in zip(self._views, _views(edited), strict=True):
            if old != new:
                start = _shared(old, new)
                tail = _shared(old[start:][::-1], new[start:][::-1])
                gain += self._familiarity(new, start, tail) - self._before(old, start, tail)
        return gain / len(self._views)

    def _familiarity(self, tokens: Tokens, start: int, tail: int) -> float:
        groups = _phrases(tokens, start, tail)
        return sum(
            weight * len((known & group) - own) / len(group)
            for group in groups
            for known, own, weight in self._sources
        ) / len(groups)

    def namesakes(self, edited: str) -> int:
        """How many more values then go to a name like their own, as in `heads=config.heads`."""
        named = set(re.findall(r"(\w+) ?=", self.code))  # not a keyword that the edit makes up
        now = [name for name in _PASSED_ON.findall(edited) if name in named]
        return len(now) - len(_PASSED_ON.findall(self.code))

    def discard(self, edited: str) -> float:
        """It grows slowly with the code that is thrown away, which somebody wrote for a reason."""
        return math.log1p(max(len(self._views[0]) - len(_views(edited)[0]), 0))

    def waste(self, edited: str) -> float:
        """How many more values are then computed or passed in, and never used. May be negative."""
        names = self._names_read(edited)
        lost, gained = self._names - names, names - self._names
        # To make two operands the same ends any mismatch, and cuts a path out of the model.
        is_narrowed = self._arrays_among(lost) > self._arrays_among(gained)
        return is_narrowed + sum(map(self._loss, lost)) - sum(map(self._loss, gained))

    def _names_read(self, code: str) -> set[str]:
        is_assigned = isinstance(self._statement.node, ast.Assign)
        read = _ASKED.sub("", code.partition("=")[2] if is_assigned else code)
        paths = (name.split(".") for name in _NAME.findall(read))
        return {".".join(path[:n]) for path in paths for n in range(1, len(path) + 1)}

    def _arrays_among(self, names: set[str]) -> int:
        looks = filter(None, map(self._statement.variables.get, names))
        return sum(look.kind == ARRAY for look in looks)

    def _loss_of(self, name: str) -> float:
        """What is lost if this statement does not read `name`. An unused local size is common."""
        look = self._statement.variables.get(name)
        if look is None or name == "self" or self._is_read_elsewhere(name):
            return 0.0
        is_setting = "." in name and not name.startswith("self.")
        return 1.0 if is_setting or look.kind in (ARRAY, LAYER) else 0.4

    def _is_read_elsewhere(self, name: str) -> bool:
        statement = self._statement
        if "." in name:
            file = statement.file
            if statement.variables[name].kind == LAYER and file.calls[name]:  # to build is no use
                return file.calls[name] != (f"{name}(" in self.code)
            return name not in file.dotted or file.reads[name] != (name in self._names)
        blocks = set(statement.file.holders(statement.node))
        is_in_loop = any(isinstance(block, ast.For | ast.While) for block in blocks)
        is_read = is_past = False
        uses, bound = _uses(statement.function)
        for node, reads, writes in uses:
            is_own = node is statement.node
            is_read |= name in reads and not is_own
            is_past |= is_own
            if name in writes and not is_in_loop:
                if not is_past:
                    is_read = False  # that was an earlier value of the name
                elif statement.file.parents[node] in blocks:
                    return is_read
        return is_read or name not in bound


@cache
def _uses(function: ast.AST) -> tuple[list[tuple[ast.stmt, set[str], set[str]]], set[str]]:
    """Its statements in order, with the names that each reads and writes; and all its own names."""
    nodes = list(ast.walk(function))
    statements = sorted((n for n in nodes if isinstance(n, ast.stmt)), key=lambda n: n.lineno)
    uses = [(node, *_names_in(node)) for node in statements]
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    return uses, parameters.union(*(writes for *_, writes in uses))


def _names_in(node: ast.stmt) -> tuple[set[str], set[str]]:
    nodes = [one for part in parts_of(node) for one in ast.walk(part)]
    idle = {one.value for one in nodes if isinstance(one, ast.Attribute) and one.attr in _QUESTIONS}
    names = [one for one in nodes if isinstance(one, ast.Name) and one not in idle]
    writes = {one.id for one in names if isinstance(one.ctx, ast.Store)}
    reads = {one.id for one in names if isinstance(one.ctx, ast.Load)}
    return reads | (writes if isinstance(node, ast.AugAssign) else set()), writes


def _shared(one: Tokens, other: Tokens) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))
