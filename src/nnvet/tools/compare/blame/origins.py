"""Follows a setting back to the line that decided it."""

import ast
import difflib
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from nnvet.analysis.decisions import Search, Source, decision_of, operands_of
from nnvet.analysis.trees import flatten
from nnvet.analysis.wording import listed
from nnvet.model.location import Span
from nnvet.source.text import node_at, nodes_around, text_of
from nnvet.tools.compare.fingerprints import count_of, lone
from nnvet.tools.compare.recording import Call, Node, Recording, Role, Stack

_PLAIN = (0, 1, 2, 0.5)  # in any formula, these say nothing
_MOSTLY = 0.6  # of its lines, for a script to count as an edit of the other and not as a rewrite


class Origins:
    """Of the new run's settings, given all the numbers that the old run knows."""

    def __init__(self, old: Recording, new: Recording) -> None:
        self._old, self._new = old, new

    @cached_property
    def _known(self) -> set[float]:
        old = self._old
        found = [*chain(*map(numbers_in, old.nodes), *map(numbers_in, old.calls))]
        found += [size for node in old.nodes if node.numbers for size in node.numbers.shape]
        found += [value for node in old.nodes[:5000] if node.stretch == 0 for value in lone(node)]
        found += [value for node in old.nodes if node.role is Role.RATE for value in lone(node)]
        for lines in old.sources.values():
            with suppress(SyntaxError, ValueError):
                found += _constants(ast.parse("".join(lines)))
        return {_rounded(one) for one in found}

    @cached_property
    def _lone(self) -> set[float]:
        return self._known | {_rounded(value) for node in self._old.nodes for value in lone(node)}

    def new_constant(self, stack: Stack, value: object = None) -> Source | None:
        """Behind the expression at `stack`, one that is `value`, or that the old run lacks."""
        node = node_at(stack[0]) if stack else None
        if not isinstance(node, ast.expr):
            return None
        for source in self._behind(node, stack):
            numbers = _numbers_of(source) if source.kind in ("constant", "config", "flag") else []
            if isinstance(value, int | float) and not isinstance(value, bool):
                if any(is_close(one, value) for one in numbers):
                    return source
            elif any(_rounded(one) not in self._known and one not in _PLAIN for one in numbers):
                return source
        return None

    def _behind(self, node: ast.expr, stack: Stack) -> Iterator[Source]:
        """Arrays are the graph's to follow."""
        stops = _Places(self._arrays - {_place(stack[0])})
        return Search(stops_at=stops).behind(operands_of(node), stack)

    @cached_property
    def _arrays(self) -> set[object]:
        """The expressions that made them."""
        made = (one for one in self._new.nodes if one.numbers and count_of(one.numbers) > 1)
        return {_place(one.stack[0]) for one in made if one.stack}

    def of_setting(self, stack: Stack, name: str, value: object, before: int) -> Span | None:
        """Where the `value` comes from that the call at `stack` got, if from somewhere else."""
        if (
            source := self.new_constant(stack, value)
            if (isinstance(value, float) and value % 1) or value not in (None, *_PLAIN)
            else None
        ):
            return source.span
        if isinstance(value, float) and (node := self.computed(value, before)):
            return self.of_formula(node.stack)
        with suppress(ValueError):
            key: str | int = name
            if source := decision_of(stack, key) or decision_of(stack, int(name)):
                return self.of_formula((source.span, *source.stack[1:]))
        return None

    def of_formula(self, stack: Stack) -> Span:
        """A formula decides its value, unless it reads a constant that is new."""
        source = self.new_constant(stack)
        return source.span if source else stack[0]

    def computed(self, value: float, before: int) -> Node | None:
        """The statement that last gave a number this value, past those that only handed it on."""
        nodes = self._new.nodes

        def has_it(number: int) -> bool:
            is_pythons = nodes[number].role is Role.STATEMENT
            return is_pythons and any(is_close(one, value) for one in lone(nodes[number]))

        def is_step(number: int) -> bool:
            """Of its computation, and with a result that the old run lacks."""
            values = lone(nodes[number]) if nodes[number].role is Role.STATEMENT else []
            is_new = any(one % 1 and _rounded(one) not in self._lone for one in values)
            return has_it(number) or is_new

        found = next(filter(has_it, reversed(range(before))), None)
        while found is not None and (earlier := [*filter(is_step, nodes[found].inputs)]):
            found = max(earlier)
        return None if found is None else nodes[found]

    def builder_of(self, node: Node) -> Call | None:
        """The call that made the library's layer, optimizer or loader behind an op."""
        if node.maker and node.maker.stack and not same_statement(node.maker.stack, node.stack):
            return node.maker
        if node.stack and (call := call_at(self._new, node.stack[0])) and call.is_class:
            return call  # Keras's work is put at the line that built the layer
        called = node_at(node.stack[0]) if node.stack else None
        called = called.iter if isinstance(called, ast.For) else getattr(called, "func", called)
        wrapped = called.args if isinstance(called, ast.Call) else []  # as by `enumerate`
        parts = [called, getattr(called, "value", None), *wrapped]
        for part in parts:
            if isinstance(part, ast.Name | ast.Attribute):
                for source in Search().behind([part], node.stack, past_arithmetic=False):
                    call = call_at(self._new, source.span)
                    if call and (call.is_class or _place(source.span) not in self._arrays):
                        return call
        return node.maker

    def is_called_itself(self, node: Node) -> bool:
        """Whether the script calls the op's layer, and not a container that holds that."""
        layers = {one.maker for one in self._new.nodes if one.stack == node.stack and one.maker}
        return len({layer.name for layer in layers}) < 2

    def computes(self, node: Node) -> bool:
        """Whether its statement does more than to hand a value on."""
        found = node_at(node.stack[0]) if node.stack else None
        is_arithmetic = found and any(isinstance(one, ast.BinOp) for one in ast.walk(found))
        return bool(
            is_arithmetic or node.role is Role.COMPUTED or call_at(self._new, node.stack[0])
        )

    def defaults_of(self, call: Call) -> str:
        """The settings that the script leaves out, which another library may choose otherwise."""
        node = node_at(call.stack[0])
        given = {keyword.arg for keyword in getattr(node, "keywords", ())}
        written = _constants(node) if node else []
        left = (
            f"{name}={value}"
            for name, value in call.settings.items()
            if name not in given and value and value not in written
            if isinstance(value, float | str) or value is True
        )
        return listed(left, most=4)

    @cached_property
    def edited(self) -> set[tuple[str, int]]:
        """The lines that are new, or follow one that is gone. None, if all has been rewritten."""
        old, new = (
            [(file, n + 1, text) for file, lines in run.sources.items() for n, text in _code(lines)]
            for run in (self._old, self._new)
        )
        matcher = difflib.SequenceMatcher(None, [e[2] for e in old], [e[2] for e in new], False)
        if matcher.ratio() < _MOSTLY:
            return set()
        stretches = (one[3:] for one in matcher.get_opcodes() if one[0] != "equal")
        return {entry[:2] for start, end in stretches for entry in new[start:end]}

    def edited_behind(self, stack: Stack) -> Iterator[Span]:
        """The edited lines in the statement at `stack`, and then in those that it reads from."""
        if not self.edited:
            return
        node = next((one for one in nodes_around(stack[0]) if isinstance(one, ast.expr)), None)
        for span in (stack[0], *(one.span for one in (self._behind(node, stack) if node else ()))):
            lines = range(span.line, (span.end_line or span.line) + 1)
            for line in (one for one in lines if (span.file, one) in self.edited):
                yield span if line == span.line else Span(span.file, line)


def _code(lines: list[str]) -> Iterator[tuple[int, str]]:
    texts = (line.partition("  #")[0].rstrip() for line in lines)
    return ((n, text) for n, text in enumerate(texts) if text and not text.lstrip().startswith("#"))


def call_at(recording: Recording, span: Span) -> Call | None:
    return next((call for call in recording.calls if _place(call.stack[0]) == _place(span)), None)


def _place(span: Span) -> object:
    """By its end: a call's span begins at the method's name, if that is on a line of its own."""
    return span.file, span.end_line, span.end_column


@dataclass
class _Places:
    places: set[object]

    def __contains__(self, span: Any) -> bool:
        return _place(span) in self.places


def same_statement(first: Stack, second: Stack) -> bool:
    if not (first and second and first[0].file == second[0].file):
        return False
    one, other = (
        next((node for node in nodes_around(stack[0]) if isinstance(node, ast.stmt)), stack[0].line)
        for stack in (first, second)
    )
    return one == other


def numbers_in(holder: Node | Call) -> list[float]:
    return [one for one in flatten(holder.settings) if type(one) in (int, float)]


def is_close(first: float, second: float) -> bool:
    return math.isclose(abs(first), abs(second), rel_tol=1e-6)


def is_plain(number: float) -> bool:
    return abs(number) in _PLAIN or not abs(number) < 1e8


def _rounded(number: float) -> float:
    return float(f"{abs(number):.5g}")


def _constants(tree: ast.AST) -> list[float]:
    values = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in values if isinstance(value, int | float)]


def _numbers_of(source: Source) -> list[float]:
    with suppress(SyntaxError, ValueError):
        return _constants(ast.parse(source.text or text_of(source.span)))
    return []
