"""Finds where a size is written in the source, as opposed to measured from an array."""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nnvet.analysis.shapes.variables import Stack, assigned, is_from_outside, meaning_of
from nnvet.model.location import Span
from nnvet.source.text import node_at, nodes_around, span_of

MOST_HOPS = 8
_MEASURES = ("shape", "size", "ndim")
_READING = ("int", "get", "getenv", "getattr")  # calls that fetch a setting
_ARITHMETIC: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda dividend, divisor: dividend // (divisor or 1),
}


@dataclass(frozen=True)
class Written:
    value: int | None  # None for a setting, such as `args.batch_size`
    # The argument that holds it, then each caller's argument that was passed on unchanged.
    spans: tuple[Span, ...]


def written_size(stack: Stack, size: int, place: tuple[int, int] | None = None) -> Written | None:
    """The argument of the call at `stack` that fixes `size`.

    `place` is the axis's position and the rank, for a call that takes a shape.
    """
    call = node_at(stack[0]) if stack else None
    if not isinstance(call, ast.Call):
        return None
    if place and (argument := _size_argument(call, *place)):
        written = _evaluate(argument, stack)
        return written if written and written.value in (size, None) else None
    return next(written_sizes(stack, size), None)


def written_sizes(stack: Stack, size: int) -> Iterator[Written]:
    """Every argument of the call at `stack` that has the value `size`."""
    call = node_at(stack[0]) if stack else None
    arguments = _arguments(call, stack[0]) if isinstance(call, ast.Call) else ()
    numbers = (_evaluate(argument, stack) for argument in arguments)
    return (one for one in numbers if one and one.value == size)


def keyword_of(number: Written) -> str:
    """The keyword under which the number is given, if it is."""
    span = number.spans[0]
    calls = (node for node in nodes_around(span) if isinstance(node, ast.Call))
    given = (k for call in calls for k in call.keywords if k.value in nodes_around(span))
    return next((keyword.arg or "" for keyword in given), "")


def written_factor(stack: Stack, rank: int) -> int | None:
    """The number by which the call at `stack` multiplies a measured size, for its first axis."""
    call = node_at(stack[0]) if stack else None
    match _size_argument(call, 0, rank) if isinstance(call, ast.Call) else None:
        case ast.BinOp(left, ast.Mult(), right):
            numbers = list(filter(None, (_evaluate(side, stack) for side in (left, right))))
            return numbers[0].value if len(numbers) == 1 else None
    return None


def _size_argument(call: ast.Call, position: int, rank: int) -> ast.expr | None:
    """The part of the call's shape that stands for one axis."""
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    lists = [one.elts for one in arguments if isinstance(one, ast.Tuple | ast.List)] or [call.args]
    for parts in lists:
        stars = [n for n, part in enumerate(parts) if isinstance(part, ast.Starred)]
        if (position < stars[0]) if stars else len(parts) == rank:
            return parts[position]
    return None


def _arguments(call: ast.Call, span: Span, hops: int = 2) -> Iterator[ast.expr]:
    """The arguments of `call`, and those inside a list or a configuration that it is given."""
    for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
        inner = assigned(argument.id, span) if isinstance(argument, ast.Name) else argument
        yield from inner.elts if isinstance(inner, ast.Tuple | ast.List) else [argument]
        if hops and isinstance(inner, ast.Call):
            yield from _arguments(inner, span, hops - 1)


def _evaluate(node: ast.expr, stack: Stack, hops: int = MOST_HOPS) -> Written | None:
    here = (span_of(node, stack[0]),)
    match node:
        case _ if not hops:
            return None
        case ast.Constant(value=int() as value):
            return Written(value, here)
        case ast.BinOp():
            left, right = (_evaluate(side, stack, hops - 1) for side in (node.left, node.right))
            if not (left and right):
                return None
            apply = _ARITHMETIC.get(type(node.op))
            if apply is None or left.value is None or right.value is None:
                return Written(None, here)
            return Written(apply(left.value, right.value), here)
        case ast.Name():
            return _evaluate_name(node, stack, hops - 1)
        case ast.Call(ast.Name("int"), [inner]):
            return _evaluate(inner, stack, hops - 1)
        case ast.Attribute() | ast.Subscript() | ast.Call() if not any(
            map(_measures, ast.walk(node))
        ):
            return Written(None, here)
    return None


def _measures(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).rpartition(".")[2] not in _READING
    return getattr(node, "attr", "") in _MEASURES


def _evaluate_name(name: ast.Name, stack: Stack, hops: int) -> Written | None:
    if is_from_outside(name.id, stack[0]):
        return Written(None, (span_of(name, stack[0]),))
    # A comprehension has a frame of its own, and the variables of the function around it.
    is_nested = len(stack) > 1 and stack[0].function.startswith(f"{stack[1].function}.<locals>.<")
    source, there = (name, stack[1:]) if is_nested else meaning_of(name.id, stack)
    inner = _evaluate(source, there, hops) if source else None
    passed_on = inner.spans if inner and len(there) < len(stack) else ()
    return inner and Written(inner.value, (span_of(name, stack[0]), *passed_on))
