"""Statements that are run only to see how long they take."""

import ast
from collections.abc import Iterator, Sequence
from itertools import pairwise

from nnvet.model.location import Span
from nnvet.source.names import full_name, last_name
from nnvet.source.text import nodes_around, tree_of

_CLOCKS = ("time", "timeit", "datetime")  # modules
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def is_only_timed(stack: Sequence[Span]) -> bool:
    """Whether the innermost statement, or its twin that warms up, is all that a clock measures."""
    span, tree = stack[0], tree_of(stack[0].file)
    statements = [node for node in nodes_around(span) if isinstance(node, ast.stmt)]
    if not statements or tree is None:
        return False
    own, *outer = statements
    text, timed = ast.dump(own), _stretches(tree, span.file)
    if any([ast.dump(one) for one in _work(stretch, span.file)] == [text] for stretch in timed):
        return True
    if _reads_clock(own, span.file, hops=0):  # it hands a function to `timeit`
        return True
    helper = next((node for node in outer if isinstance(node, ast.FunctionDef)), None)
    is_whole_helper = helper is not None and _work(helper.body, span.file) == [own]
    return is_whole_helper and len(stack) > 1 and is_only_timed(stack[1:])


def _stretches(tree: ast.Module, file: str) -> Iterator[Sequence[ast.stmt]]:
    """The statements between two readings of a clock, or in the `with` of a timer."""
    for node in ast.walk(tree):
        body = getattr(node, "body", None)
        if not isinstance(body, list):
            continue
        if isinstance(node, ast.With) and any(_reads_clock(one, file) for one in node.items):
            yield body
        plain = (n for n, one in enumerate(body) if not hasattr(one, "body"))
        readings = [n for n in plain if _reads_clock(body[n], file)]
        yield from (body[start + 1 : end] for start, end in pairwise(readings))


def _work(statements: Sequence[ast.stmt], file: str) -> list[ast.stmt]:
    """What they do, apart from repeating it, waiting for the device and explaining themselves."""
    found: list[ast.stmt] = []
    for statement in statements:
        match statement:
            case ast.For(body=body) | ast.While(body=body):
                found += _work(body, file)
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr(ast.Call(wait)) if last_name(wait, file) == "block_until_ready":
                pass
            case _:
                found.append(statement)
    return found


def _reads_clock(node: ast.AST, file: str, hops: int = 1) -> bool:
    """By itself, or through a function or a class of the same file."""
    tree = tree_of(file)
    called = {full_name(one.func, file) for one in ast.walk(node) if isinstance(one, ast.Call)}
    if any(name.partition(".")[0] in _CLOCKS for name in called - {"time.sleep"}):
        return True
    body = tree.body if tree and hops else ()
    helpers = (one for one in body if isinstance(one, _DEFINITIONS) and one.name in called)
    return any(_reads_clock(helper, file, hops - 1) for helper in helpers)
