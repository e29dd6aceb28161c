"""What each call, index and operator gave in a run, for code that cannot be evaluated afterwards.

It may be slow, or hold JAX's tracers, which die with their trace.
"""

import ast
import builtins
from collections.abc import Iterator
from typing import Any

from nnvet.model.changes import EditSource
from nnvet.model.location import Span
from nnvet.tools.fix.statements import File, parts_of

_KEEPER = "__nnvet_keep__"


class Results:
    def __init__(self) -> None:
        self.latest: dict[ast.AST, Any] = {}
        self._nodes: list[ast.expr] = []
        vars(builtins)[_KEEPER] = self._keep

    def _keep(self, result: Any, number: int) -> Any:
        self.latest[self._nodes[number]] = result
        return result

    def keeping(self, file: File, statement: ast.stmt) -> Iterator[EditSource]:
        """The edits after which a run fills in `latest`."""
        for node in (node for part in parts_of(statement) for node in _computed_in(part)):
            line, end = node.end_lineno or node.lineno, node.end_col_offset
            start = Span(file.name, node.lineno, node.lineno, node.col_offset, node.col_offset)
            yield EditSource(start, f"{_KEEPER}(")
            yield EditSource(Span(file.name, line, line, end, end), f", {len(self._nodes)})")
            self._nodes.append(node)


def _computed_in(node: ast.AST) -> Iterator[ast.expr]:
    """Inner ones first, since two may end at one place."""
    if not isinstance(node, ast.JoinedStr):  # before Python 3.12, its parts have no true columns
        for part in ast.iter_child_nodes(node):
            yield from _computed_in(part)
    if isinstance(node, ast.Call | ast.BinOp) or (
        isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
    ):
        yield node
