"""Edits that undo the small slips that people make, written from the values that were in scope.

A cost is how surprising the slip is before any evidence: one more is about three times rarer. It
grows with the code that the edit makes up, and with what it throws away.
"""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, combinations, pairwise, permutations
from operator import mul

from nnvet.source.edits import filled
from nnvet.tools.fix.statements import File, Statement, parts_of
from nnvet.tools.fix.values import ARRAY, INTEGER, LAYER, SIZES, Look

# Functions that are taken for one another.
_CONFUSED = [
    group.split()
    for group in (
        "cat stack",
        "concat stack",
        "concatenate stack hstack vstack",
        "view reshape",
        "reshape permute",
        "view permute",
        "view expand",
        "transpose permute swapaxes",
        "squeeze unsqueeze",
        "squeeze expand_dims",
        "repeat expand repeat_interleave tile",
        "chunk split",
        "mm bmm matmul",
        "dot outer matmul",
        "max amax argmax",
        "min amin argmin",
        "float long",
        "append extend",
        "zeros zeros_like",
        "ones ones_like",
        "randn randn_like",
        "Conv1d Conv2d Conv3d",
        "BatchNorm1d BatchNorm2d BatchNorm3d",
    )
]
_OPERATORS: dict[type[ast.operator], tuple[str, ...]] = {
    ast.Add: ("-", "*"),
    ast.Sub: ("+",),
    ast.Mult: ("//", "+", "@"),
    ast.Div: ("//",),
    ast.FloorDiv: ("*",),
    ast.MatMult: ("*",),
}
# The methods that change an array's shape, layout or type, and nothing else in the program.
_LAYOUT_OPS = {
    *("view", "view_as", "reshape", "flatten", "unflatten", "ravel", "contiguous"),
    *("transpose", "permute", "swapaxes", "movedim", "moveaxis", "t"),
    *("squeeze", "unsqueeze", "expand_dims"),
    *("expand", "expand_as", "broadcast_to", "repeat", "repeat_interleave", "tile"),
    *("to", "type", "type_as", "astype", "cast"),
}
# And those that are also often written once too many.
_SPARE_OPS = {
    *_LAYOUT_OPS,
    *("sum", "mean", "argmax", "detach", "item", "numpy", "cpu"),
    *("float", "double", "half", "long", "int"),
}
_AXIS_KEYWORDS = ("dim", "axis")
_MOST_AXES = 5  # a larger number is a size


@dataclass(frozen=True, slots=True)
class Rewrite:
    node: ast.expr
    text: str
    cost: float
    why: str  # what is wrong with the line, if this edit is right


Rewrites = Iterator[Rewrite]


def rewrites_of(statement: Statement, conflict: frozenset[int]) -> Rewrites:
    """`conflict` holds the sizes that the error names."""
    if _is_guard(statement.node):
        return
    # To change which code runs ends a crash more often than it mends one.
    surcharge = 2.0 * isinstance(statement.node, ast.If | ast.While | ast.For)
    for part in parts_of(statement.node):
        for node in ast.walk(part):
            if not isinstance(node, ast.expr) or _is_in_data(statement, node):
                continue
            for slip in _SLIPS:
                for one in slip(statement, node):
                    yield Rewrite(one.node, one.text, one.cost + surcharge, one.why)
            for one in _wrong_number(statement, node, conflict):
                yield Rewrite(one.node, one.text, one.cost + surcharge, one.why)


def _is_guard(node: ast.stmt) -> bool:
    """A check of the user's own is never bent to let a fault through."""
    checks = (ast.Assert, ast.Raise)
    if isinstance(node, ast.If):
        return any(isinstance(one, checks) for one in (*node.body, *node.orelse))
    return isinstance(node, (*checks, ast.Delete))


def _number(node: ast.AST | None) -> int | None:
    match node:
        case ast.Constant(value) if type(value) is int:
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(value)) if type(value) is int:
            return -value
    return None


def _is_read(statement: Statement, node: ast.expr) -> bool:
    """Whether `node` is a value in its own right: no target, callee or half of a `-1`."""
    parent = statement.parents.get(node)
    is_callee = isinstance(parent, ast.Call) and parent.func is node
    is_stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
    is_part = isinstance(node, ast.Slice | ast.Starred) or _number(parent) is not None
    is_for_effect = parent is None and isinstance(statement.node, ast.Expr)
    return not (is_callee or is_stored or is_part or is_for_effect)


def _is_in_data(statement: Statement, node: ast.AST) -> bool:
    """A list that is longer than any shape holds data or names, which no slip is mended in."""
    return any(_is_data(one) for one in (node, statement.parents.get(node)))


def _is_data(node: ast.AST | None) -> bool:
    match node:
        case ast.Tuple(parts) if any(_number(one) is None for one in parts):
            return False  # a video that is cut into patches has as many axes
        case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
            is_order = sorted(map(ast.unparse, parts)) == list(map(str, range(len(parts))))
            return len(parts) > _MOST_AXES + 1 and not is_order
    return False


def _may_be_axis(statement: Statement, node: ast.AST) -> bool:
    """Whether the number goes to an op on an array, or into an index. Else it is a size."""
    while (parent := statement.parents.get(node)) is not None:
        if isinstance(parent, ast.Subscript) or getattr(parent, "arg", "") in _AXIS_KEYWORDS:
            return True
        if isinstance(parent, ast.Call):
            kinds = _kinds_given_to(statement, parent)
            return not kinds or not kinds.isdisjoint({ARRAY, "sequence"})
        node = parent
    return True


def _kinds_given_to(statement: Statement, call: ast.Call) -> set[str]:
    operands = [getattr(call.func, "value", call.func), *call.args[:1]]
    return {look.kind for one in operands if (look := statement.look(one))}


def _look(statement: Statement, node: ast.expr, kind: str) -> Look | None:
    look = statement.look(node) if _is_read(statement, node) else None
    return look if look and look.kind == kind else None


def _fitted(statement: Statement, node: ast.expr, text: str) -> str:
    """`text`, which holds an operator, as it can stand in the place of `node`."""
    parent = statement.parents.get(node)
    binds = isinstance(parent, ast.BinOp | ast.UnaryOp | ast.Attribute) or (
        isinstance(parent, ast.Subscript) and parent.value is node
    )
    return f"({text})" if binds else text


def _moved(statement: Statement, node: ast.expr, place: ast.expr) -> str:
    text = statement.text(node)
    has_operator = isinstance(node, ast.BinOp | ast.IfExp | ast.BoolOp | ast.Compare)
    return _fitted(statement, place, text) if has_operator else text


def _wrong_number(statement: Statement, node: ast.expr, conflict: frozenset[int]) -> Rewrites:
    """An axis or an index, a size that is out of date, or one that should follow the data."""
    if not _is_read(statement, node):
        return
    number = _number(node)
    if number is not None and abs(number) < _MOST_AXES:
        is_axis = _may_be_axis(statement, node)
        for other in range(1 - _MOST_AXES if is_axis else 1, _MOST_AXES):
            cost = 2.0 if other in (0, 1, -1) else 2.5
            if isinstance(statement.parents.get(node), ast.Slice | ast.BinOp):
                cost = 3.5  # a count is off by one, where an axis may be any other
            cost = 2.0 if abs(other - number) == 1 else cost
            growth = abs(other) - abs(number)  # `[1:]` is written more often than `[2:]`
            cost += 0.25 * max(-1, min(growth, 1))
            why = "the axis or index is wrong" if is_axis else "the size is wrong"
            if not _does_nothing(statement.parents.get(node), node, other):
                yield Rewrite(node, str(other), cost + 1.5 * (not is_axis), why)
    is_written_out = all(not isinstance(one, ast.Name) for one in ast.walk(node))
    if not (is_written_out and (look := _look(statement, node, INTEGER))):
        return
    size = look.detail
    assert isinstance(size, int)
    holder = statement.parents.get(node)
    holder = statement.parents.get(holder) if isinstance(holder, ast.keyword) else holder
    beside = set(map(_number, _elements(holder))) if isinstance(holder, ast.expr) else set()
    if size > 1:
        scaled = {size * a // b for a, b in permutations(conflict, 2) if b and size * a % b == 0}
        for other in sorted({*conflict, *scaled, size - 1, size + 1} - {0}):
            cost = 2.5 if size in conflict and other in conflict else 4.0
            cost += 3.0 * (other in beside)  # sizes that are equal hide any mix-up of them
            yield Rewrite(node, str(other), cost, "the size is wrong")
    if number is not None and (size >= _MOST_AXES or size in conflict - {0, 1}):
        cost = 4.5 if size < _MOST_AXES else 2.5 if size in conflict else 3.5
        for name in (*_named(statement, INTEGER), *_sizes_of_arrays(statement), "-1"):
            yield Rewrite(node, name, cost, "a fixed number stands for a size that varies")


def _does_nothing(whole: ast.AST | None, part: ast.expr, number: int) -> bool:
    """Nobody writes `n - 0` or `n * 1`. The term is taken out instead."""
    if not isinstance(whole, ast.BinOp):
        return False
    is_term = isinstance(whole.op, ast.Add | ast.Sub)
    is_either_side = isinstance(whole.op, ast.Add | ast.Mult)
    return number == (0 if is_term else 1) and (is_either_side or part is whole.right)


def _named(statement: Statement, kind: str) -> list[str]:
    looks, written = statement.variables.items(), statement.file.dotted
    return [name for name, look in looks if look.kind == kind and name in written]


def _sizes_of_arrays(statement: Statement) -> Iterator[str]:
    for name in _named(statement, ARRAY):
        if "." not in name:
            axes = range(len(statement.variables[name].shape))
            yield from (f"{name}.shape[{axis}]" for axis in axes)


def _wrong_variable(statement: Statement, node: ast.expr) -> Rewrites:
    """Another variable of the same kind was meant."""
    if not isinstance(node, ast.Name | ast.Attribute) or not isinstance(node.ctx, ast.Load):
        return
    written, look = statement.text(node), statement.look(node)
    if written not in statement.variables and look:
        return
    if look and look.kind not in (ARRAY, INTEGER, SIZES, LAYER, "sequence", "float", "NoneType"):
        return
    for name, other in statement.variables.items():
        if look is None:  # it does not exist, so it may be misspelt
            if _words(name) & _words(written) or sorted(name) == sorted(written):
                yield Rewrite(node, name, 3.0, f"{name} was meant")
        elif other.kind == look.kind:
            cost = 3.0 - _kinship(name, written) + (name not in statement.file.dotted) / 2
            cost += 2.5 * (_fits_anywhere(other) and not _fits_anywhere(look))
            yield Rewrite(node, name, cost, f"{name} was meant")
        elif other.kind == ARRAY and look.kind in (INTEGER, "float", "NoneType"):
            yield Rewrite(node, name, 4.0 + ("." in name), f"{name} was meant")
    if look and look.kind == INTEGER:
        for size in _sizes_of_arrays(statement):
            cost = 4.0 if statement.is_local(written) else 3.0
            yield Rewrite(node, size, cost, "the size should follow the data")


def _fits_anywhere(look: Look) -> bool:
    """A scalar broadcasts to any shape, and a count of zero leaves nothing to go wrong."""
    return set(look.shape) <= {1} if look.kind == ARRAY else look.detail == 0


def _words(name: str) -> set[str]:
    return set(re.split(r"[._]", name.lower())) - {"self", ""}


def _kinship(one: str, other: str) -> float:
    """Names are mixed up most when they share words, and belong to the same object."""
    shared = len(_words(one) & _words(other)) / len(_words(one) | _words(other) or {""})
    return 0.5 * shared + 0.5 * (one.rpartition(".")[0] == other.rpartition(".")[0])


def _wrong_arithmetic(statement: Statement, node: ast.expr) -> Rewrites:
    """A size lacks a factor or a term, has one too many, or has the wrong operator."""
    if isinstance(node, ast.BinOp):
        left, right = (_moved(statement, side, side) for side in (node.left, node.right))
        for sign in _OPERATORS.get(type(node.op), ()):
            text = _fitted(statement, node, f"{left} {sign} {right}")
            yield Rewrite(node, text, 3.0, "the operator is wrong")
        for kept, dropped in permutations((node.left, node.right)):
            is_data = _look(statement, dropped, INTEGER) is None
            cost = 1.5 if _number(dropped) in (1, 2) else 6.0 if is_data else 3.5
            why = f"{statement.text(dropped)} does not belong there"
            yield Rewrite(node, _moved(statement, kept, node), cost, why)
    if _number(node) is None and _look(statement, node, INTEGER):
        ends = dict.fromkeys(("+ 1", "- 1", "* 2", "// 2"), 3.5)
        names = _named(statement, INTEGER)
        ends |= {f"{sign} {name}": 4.5 for name in names for sign in ("*", "//", "+")}
        own = filled("{} * 1", node, statement.text(node)).removesuffix(" * 1")
        for end, cost in ends.items():
            yield Rewrite(node, _fitted(statement, node, f"{own} {end}"), cost, f"it lacks {end}")


def _elements(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Call(_, args, keywords):
            return [*args, *(one.value for one in keywords if one.arg)]
        case ast.Tuple(elements) | ast.List(elements):
            return elements
        case ast.BinOp(left, ast.MatMult() | ast.Sub() | ast.Div() | ast.FloorDiv(), right):
            return [left, right]
    return []


def _wrong_order(statement: Statement, node: ast.expr) -> Rewrites:
    """Two arguments, sizes, indices or targets have changed places."""
    for (i, one), (j, other) in combinations(enumerate(_elements(node)), 2):
        if _are_exchangeable(statement, one, other):
            parts = {one: _moved(statement, other, one), other: _moved(statement, one, other)}
            why = f"{statement.text(one)} and {statement.text(other)} have changed places"
            is_design = any(_look(statement, part, LAYER) for part in parts)
            cost = 6.5 if is_design else 2.0 if j == i + 1 else 2.5
            cost += _cost_of_scrambling(statement, node, i, j)
            yield Rewrite(node, statement.rewritten(node, parts), cost, why)
    sizes = [one for one in _elements(node) if _look(statement, one, INTEGER)]
    for moved in ([*sizes[1:], *sizes[:1]], [*sizes[-1:], *sizes[:-1]]) if len(sizes) > 2 else ():
        parts = {place: statement.text(one) for place, one in zip(sizes, moved, strict=True)}
        yield Rewrite(node, statement.rewritten(node, parts), 3.0, "the sizes are out of order")
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and "->" in node.value:
        text = statement.text(node)  # a pattern of einsum or einops
        has_words = re.search(r"\w +\w", node.value)
        axes = re.finditer(r"\w+|\(\)" if has_words else "[a-zA-Z]", text)
        for a, b in combinations(axes, 2):
            if not re.search(",|->", between := text[a.end() : b.start()]):
                swapped = text[: a.start()] + b[0] + between + a[0] + text[b.end() :]
                yield Rewrite(node, swapped, 2.5, f"{a[0]} and {b[0]} have changed places")


def _cost_of_scrambling(statement: Statement, sizes: ast.expr, i: int, j: int) -> float:
    """A reshape that cuts across axes gives the shape of a transposition, but not its values."""
    call = sizes if isinstance(sizes, ast.Call) else statement.parents.get(sizes)
    if not isinstance(call, ast.Call) or _callee(call) not in ("view", "reshape"):
        return 0
    operands = (getattr(call.func, "value", call.func), *call.args[:1])
    given = next(filter(None, (_look(statement, one, ARRAY) for one in operands)), None)
    made = _look(statement, call, ARRAY)
    if not (given and made and len(made.shape) == len(_elements(sizes))):
        return 0
    swapped = list(made.shape)
    swapped[i], swapped[j] = swapped[j], swapped[i]
    before, after = (_cuts_across(given.shape, shape) for shape in (made.shape, swapped))
    return 0 if before == after else 2.0 if after else -0.7


def _cuts_across(*shapes: Sequence[object]) -> bool:
    known = ([size if isinstance(size, int) and size else 1 for size in one] for one in shapes)
    ends = sorted(end for shape in known for end in accumulate(shape, mul))
    return any(later % end for end, later in pairwise(ends))


def _are_exchangeable(statement: Statement, *nodes: ast.expr) -> bool:
    kinds = {look.kind for node in nodes if (look := statement.look(node))}
    return (
        len(kinds - {"NoneType", "ellipsis"}) < 2
        or kinds == {INTEGER, SIZES}
        or any(isinstance(getattr(node, "ctx", None), ast.Store) for node in nodes)
    )


def _wrong_function(statement: Statement, node: ast.expr) -> Rewrites:
    if isinstance(node, ast.Call) and isinstance(callee := node.func, ast.Attribute | ast.Name):
        name = callee.attr if isinstance(callee, ast.Attribute) else callee.id
        start = statement.text(callee).removesuffix(name)
        for other in (other for group in _CONFUSED if name in group for other in group):
            if other.endswith("_like") and ARRAY not in _kinds_given_to(statement, node):
                continue
            text = statement.rewritten(node, {callee: start + other})
            yield Rewrite(node, text, 2.0, f"{other} was meant, not {name}")


def _wrong_option(statement: Statement, node: ast.expr) -> Rewrites:
    """A call lacks its axis or `keepdim`, or a switch is the wrong way round."""
    if isinstance(node, ast.Constant) and isinstance(node.value, bool):
        keyword = statement.parents.get(node)
        if not (isinstance(keyword, ast.keyword) and keyword.arg == "strict"):
            is_keep = isinstance(keyword, ast.keyword) and str(keyword.arg).startswith("keep")
            yield Rewrite(node, str(not node.value), 2.0 if is_keep else 4.5, "the switch is wrong")
    if not isinstance(node, ast.Call) or _is_layer_call(statement, node):
        return
    given = {one.arg for one in node.keywords}
    options = dict.fromkeys(_habits(statement.file).get(_callee(node), ()), 3.5)
    kinds = _kinds_given_to(statement, node)
    if not kinds or kinds & {ARRAY, "sequence"}:
        options |= dict.fromkeys(("keepdim=True", "keepdims=True"), 2.5)
        axes = (-1, 0, 1, 2) if given.isdisjoint(_AXIS_KEYWORDS) else ()
        options |= {f"{name}={axis}": 3.0 for name in _AXIS_KEYWORDS for axis in axes}
    elif _look(statement, node, LAYER):
        options["batch_first=True"] = 2.5
    head = statement.text(node)[:-1].rstrip().removesuffix(",")
    for option, cost in options.items():
        if option.partition("=")[0] not in given:
            joint = ", " if node.args or node.keywords else ""
            yield Rewrite(node, f"{head}{joint}{option})", cost, f"the call lacks {option}")
    for keyword in node.keywords:
        if keyword.arg and keyword.arg.startswith("keep"):
            rest = ast.Call(node.func, node.args, [k for k in node.keywords if k is not keyword])
            yield Rewrite(node, ast.unparse(rest), 2.5, f"{keyword.arg} does not belong there")


def _is_layer_call(statement: Statement, node: ast.Call) -> bool:
    look = statement.look(node.func)
    return look is not None and look.kind == LAYER


def _callee(node: ast.Call) -> str:
    return node.func.attr if isinstance(node.func, ast.Attribute) else ast.unparse(node.func)


@cache
def _habits(file: File) -> dict[str, list[str]]:
    """The keywords that the file gives to each function."""
    habits: dict[str, list[str]] = {}
    for node in ast.walk(file.tree):
        if isinstance(node, ast.Call):
            given = (ast.unparse(one) for one in node.keywords if one.arg not in (None, "strict"))
            habits.setdefault(_callee(node), []).extend(given)
    return habits


def _wrong_index(statement: Statement, node: ast.expr) -> Rewrites:
    """An index is for another axis, lacks a new axis, or a slice has the wrong ends."""
    if not isinstance(node, ast.Subscript):
        return
    indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    texts = [statement.text(index) for index in indices]

    def indexed(new: list[str], cost: float, why: str) -> Rewrite:
        return Rewrite(node, statement.rewritten(node, {node.slice: ", ".join(new)}), cost, why)

    for place in range(len(texts) + 1):
        for added in (":", "None", "..."):
            yield indexed([*texts[:place], added, *texts[place:]], 3.0, "an index is missing")
    for place, index in enumerate(indices):
        before, after = texts[:place], texts[place + 1 :]
        if before or after:
            cost = 3.0 if texts[place] in (":", "None", "...") else 4.5
            yield indexed([*before, *after], cost, "there is an index too many")
        for text, cost in _other_indices(statement, index):
            yield indexed([*before, text, *after], cost, "the slice has the wrong ends")


def _other_indices(statement: Statement, index: ast.expr) -> Iterator[tuple[str, float]]:
    if (number := _number(index)) is not None:
        yield f"{number}:{number + 1 or ''}", 3.0
        yield from ((text, 3.5) for text in (f":{number}", f"{number}:"))
    if not isinstance(index, ast.Slice):
        return
    start, stop, step = (
        statement.text(end) if end else "" for end in (index.lower, index.upper, index.step)
    )
    step = step and f":{step}"
    yield f"{stop}:{start}{step}", 3.0
    yield f":{stop}{step}", 2.5 if _number(index.lower) == 1 else 3.5
    yield f"{start}:{step}", 2.5 if _number(index.upper) == -1 else 3.5
    if not start:
        yield f"1:{stop}{step}", 3.5
    if not stop:
        yield f"{start}:-1{step}", 3.5
    if start or stop in ("1", ""):
        yield from ((end, 4.0) for end in ([start or "0"] if stop or start else ["0", "-1"]))


def _needless_op(statement: Statement, node: ast.expr) -> Rewrites:
    """An op on an array that should not be there."""
    inner: list[ast.expr] = []
    match node:
        case ast.Call(func, args) if not _is_layer_call(statement, node):
            inner = [func.value] if isinstance(func, ast.Attribute) else []
            inner += args[:1]
        case ast.Subscript(value) | ast.Attribute(value, "T" | "mT" | "data"):
            inner = [value] if _is_read(statement, node) else []
    if kept := next((one for one in inner if _look(statement, one, ARRAY)), None):
        # To drop a function of the user's own, or the maths, throws away more than a reshape.
        is_layout = not isinstance(node, ast.Call) or _callee(node) in _SPARE_OPS
        cost = 3.5 if is_layout else 7.0
        yield Rewrite(node, _moved(statement, kept, node), cost, "an op does not belong there")


def _missing_op(statement: Statement, node: ast.expr) -> Rewrites:
    """An array lacks an op: a common one, or one that the file applies elsewhere."""
    look = _look(statement, node, ARRAY)
    parent = statement.parents.get(node)
    if look is None or (isinstance(parent, ast.Attribute) and parent.attr in ("dtype", "device")):
        return
    ops = dict(_common_ops(look))
    shapes = {one.shape for one in statement.looks(statement.text(node))}
    if (0,) in shapes:  # an empty list has none of the axes that its items would have given it
        rows = {", ".join(map(str, shape[1:])) for shape in shapes if shape[1:]}
        ops |= {f"{{}}.reshape(-1, {row})": 2.0 for row in rows}
    if isinstance(node, ast.Attribute) and node.attr == "T":
        ops.pop("{}.T", None)  # it is taken out instead
    for template, (names, functions) in _idioms(statement.file).items():
        if all(map(statement.has, names)):
            cost = 3.0 if statement.function in functions else 4.0
            ops[template] = min(cost, ops.get(template, cost))
    # Where a variable is wrong, it is mended where it is made rather than at each use.
    surcharge = 0.5 * (isinstance(node, ast.Name) and parent is not None)
    own = filled("{}.x", node, statement.text(node)).removesuffix(".x")
    call = statement.parents.get(parent) if isinstance(parent, ast.Attribute) else None
    if isinstance(call, ast.Call) and _callee(call) in _LAYOUT_OPS:
        for template, cost in _common_ops(look):
            why = f"{template.removeprefix('{}')} was meant, not {_callee(call)}"
            yield Rewrite(call, template.replace("{}", own), cost + 1.0, why)
    for template, cost in ops.items():
        op = template.removeprefix("{}").replace("{}", "...")
        text = template.replace("{}", own if template.startswith("{}") else statement.text(node))
        yield Rewrite(node, text, cost + surcharge, f"it lacks {op}")


def _common_ops(look: Look) -> Iterator[tuple[str, float]]:
    rank = len(look.shape)
    is_torch = isinstance(look.detail, tuple) and look.detail[0] == "torch"

    def axis(number: int, among: int = rank) -> int:
        return -1 if number == among - 1 and number else number

    for a, b in combinations(range(rank), 2):
        swap = "transpose" if is_torch else "swapaxes"
        yield "{}.T" if rank == 2 else f"{{}}.{swap}({a}, {b})", 3.0
    if 2 < rank < _MOST_AXES:
        for order in permutations(range(rank)):
            if sum(place != one for place, one in enumerate(order)) > 2:
                yield f"{{}}.{'permute' if is_torch else 'transpose'}{order}", 3.5 + bool(order[0])
    for one in range(rank + 1):
        index = "..., None" if one == rank > 0 else ":, " * one + "None"
        yield f"{{}}.unsqueeze({axis(one, rank + 1)})" if is_torch else f"{{}}[{index}]", 3.0
    for one, size in enumerate(look.shape):
        if size == 1:
            yield f"{{}}.squeeze({axis(one)})", 3.0
        else:  # which reduction was meant is seldom clear, so they cost the same
            yield from ((f"{{}}.{name}({axis(one)})", 4.5) for name in ("mean", "sum"))
            yield from ((f"{{}}[{':, ' * one}{index}]", 5.0) for index in (0, -1))
    yield from ((f"{{}}.{name}()", 6.0) for name in ("mean", "sum"))  # a scalar fits anywhere
    yield "{}.reshape(-1)", 3.5
    loss = 1.5 * ("float" in look.dtype)  # to whole numbers, it may lose its values
    casts = [("float", "float32", 2.5), ("long", "int32", 2.5 + loss), ("bool", "bool", 3 + loss)]
    yield f"{{}}.reshape(-1, {look.shape[-1]})" if rank > 2 else "{}.argmax(-1)", 4.5
    if is_torch:
        yield "{}.contiguous()", 2.5
        yield from ((f"{{}}.flatten({one})", 3.0) for one in range(1, rank - 1))
        yield from ((f"{{}}.flatten({one}, {one + 1})", 3.5) for one in range(rank - 2))
        yield from ((f"{{}}.{name}()", cost) for name, _, cost in casts)
        yield from ((f"{{}}.{name}()", 4.0) for name in ("double", "detach", "cpu"))
    else:
        yield from ((f'{{}}.astype("{name}")', cost) for _, name, cost in casts)


@cache
def _idioms(file: File) -> dict[str, tuple[set[str], set[ast.AST]]]:
    """Each op that the file writes, with the names that it needs and the functions it is in."""
    idioms: dict[str, tuple[set[str], set[ast.AST]]] = {}
    for statement in file.statements:
        for node in (node for part in parts_of(statement) for node in ast.walk(part)):
            for template, rest in _as_ops(node):
                names = {n.id for one in rest for n in ast.walk(one) if isinstance(n, ast.Name)}
                idioms.setdefault(template, (names, set()))[1].add(file.function_of(statement))
    return idioms


def _as_ops(node: ast.AST) -> Iterator[tuple[str, list[ast.AST]]]:
    match node:
        case ast.Call(ast.Attribute(_, name) as func, args, keywords) if name in _LAYOUT_OPS:
            rest: list[ast.AST] = [*args, *keywords]
            yield f"{{}}.{name}({', '.join(map(ast.unparse, rest))})", rest
            if args and isinstance(args[0], ast.Name | ast.Call):  # as in `jnp.reshape(x, shape)`
                words = ", ".join(["{}", *map(ast.unparse, rest[1:])])
                yield f"{ast.unparse(func)}({words})", [func, *rest[1:]]
        case ast.Call(ast.Name(name) as func, [ast.Name(), *args], keywords) if args:
            words = ", ".join(["{}", *map(ast.unparse, [*args, *keywords])])
            yield f"{name}({words})", [func, *args, *keywords]
        case ast.Subscript(_, ast.Tuple(indices)) if any(
            isinstance(index, ast.Slice | ast.Constant) for index in indices
        ):
            yield f"{{}}[{', '.join(map(ast.unparse, indices))}]", list(indices)


_SLIPS: tuple[Callable[[Statement, ast.expr], Rewrites], ...] = (
    _wrong_variable,
    _wrong_arithmetic,
    _wrong_order,
    _wrong_function,
    _wrong_option,
    _wrong_index,
    _needless_op,
    _missing_op,
)
