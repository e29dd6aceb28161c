"""Variants in which the data keeps its order, and so each input keeps its target."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from nnvet.model.changes import EditSource
from nnvet.model.location import Span
from nnvet.source import edits
from nnvet.source.names import written_as
from nnvet.source.text import nodes_around, span_of, text_of, tree_of
from nnvet.tools.probe.learning.training import Training
from nnvet.tools.probe.learning.variant import Variant, calls_in

PAIRING = "pairing"
_DRAWS = ("randint", "integers", "choice")
_SORTS = ("sort", "sorted", "sort_values")


def reorderings(training: Training) -> Iterator[Variant]:
    """One for each line that changes an order. Most are harmless; the search tells which is not."""
    draws: dict[object, list[Span]] = defaultdict(list)
    inputs, targets = training.pairs
    is_sequence_task = inputs is not None and inputs.shape[:2] == targets.shape[:2]  # as sorting is
    for call, name, span in calls_in(training.steps[-1].site):
        if name in _SORTS and is_sequence_task:
            continue
        if edit := _in_order(call, name, span):
            yield _variant(span, f"`{text_of(span)}` reorders one but not the other", edit)
        elif name in _DRAWS and _use_as_index(span):
            sizes = [ast.unparse(one) for one in (*call.args[-1:], *call.keywords)]
            scope = next((n for n in nodes_around(span) if hasattr(n, "body")), None)
            draws[scope, span.file, name, *sizes].append(span)
    for first, second, *_ in (spans for spans in draws.values() if len(spans) > 1):
        rows = "_same_rows"
        changed = edits.wrap(first, f"({rows} := {{}})"), edits.replace(second, rows)
        yield _variant(second, "their rows are drawn separately", *changed)


def _variant(span: Span, fault: str, *changed: EditSource | None) -> Variant:
    return Variant(
        PAIRING,
        f"the inputs are not paired with their own targets: {fault}",
        "both left in their order",
        "make one order of the rows, and index both the inputs and the targets with it",
        _use_as_index(span) or span,
        changed,
        is_abnormal=True,
        is_remedy=False,  # the data should still be shuffled
    )


def _in_order(call: ast.Call, name: str, span: Span) -> EditSource | None:
    for keyword in call.keywords:
        if keyword.arg == "shuffle" and name != "fit" and ast.unparse(keyword.value) != "False":
            return EditSource(span_of(keyword.value, span), "False")
    given = [edits.source_of(span_of(one, span)) for one in call.args]
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    receiver = edits.source_of(span_of(owner, span)) if owner else ""
    if name in ("shuffle", "sort") and edits.statement_at(span) == span:
        return edits.replace(span, "None")
    if name == "randperm":
        return edits.wrap(span, "{}.sort().values")
    if name == "permutation" and given:
        numbers = written_as("numpy.arange", span.file)
        in_order = f"(lambda a: {numbers}(a) if not getattr(a, 'shape', ()) else a)"
        return edits.replace(span, f"{in_order}({given[-1]})")
    if name == "sample" and any(keyword.arg == "frac" for keyword in call.keywords):
        return edits.replace(span, receiver)
    if name == "shuffle" or name in _SORTS:
        # A function takes the data, and a method at most a size or an axis.
        is_method = not given or isinstance(call.args[0], ast.Constant) or "len(" in given[0]
        data = given if name == "shuffle" else given[:1]
        return edits.replace(span, f"({receiver if is_method and receiver else ', '.join(data)})")
    return None


def _use_as_index(span: Span) -> Span | None:
    """Where the order that is made at `span` picks rows, if it is an order and not the data."""
    around, tree = nodes_around(span), tree_of(span.file)
    if any(isinstance(one, ast.Subscript) and _has(one.slice, {around[0]}) for one in around):
        return span
    match next((one for one in around if isinstance(one, ast.stmt)), None):
        case ast.Assign([name]) | ast.Expr(ast.Call(_, [name])):
            names = {ast.unparse(name)}
        case _:
            return None
    later = [n for n in ast.walk(tree or name) if getattr(n, "lineno", 0) > span.line]
    for node in sorted(later, key=lambda one: (one.lineno, one.col_offset)):  # type: ignore[attr-defined]
        if isinstance(node, ast.Subscript) and _has(node.slice, names):
            return span_of(node, span)
        match node:
            case ast.Assign([part], ast.Subscript(whole)) if ast.unparse(whole) in names:
                names.add(ast.unparse(part))
            case ast.For(part, whole) if _has(whole, names) and "range" not in ast.unparse(whole):
                names.add(ast.unparse(part))
    return None


def _has(node: ast.expr, parts: set[str] | set[ast.expr | ast.stmt]) -> bool:
    inner = (one for one in ast.walk(node) if isinstance(one, ast.expr))
    return any(one in parts or ast.unparse(one) in parts for one in inner)
