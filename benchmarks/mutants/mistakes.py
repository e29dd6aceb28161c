"""The mistakes that are planted. nnvet must never share this list: it would fit its own test."""

import ast
import copy
import random
import re
from collections.abc import Iterator
from typing import Any

LIBRARIES = r"(.*\.)?(torch|F|functional|jnp|lax|np|numpy|ops|nn|math)"
COUNTERS = "idx|index|layers|depth"  # nobody takes these for the size of an axis
AXIAL = "(un)?squeeze|(un)?flatten|expand_dims|sum|mean|softmax|cat|stack|size|unbind|cumsum"
SWAPS = {"permute|transpose": "swapped-axes", "view|reshape|expand|repeat": "swapped-view"}
DROPS = {
    "transpose|permute|t|(un)?squeeze|expand_dims|flatten|rearrange|contiguous": "dropped-op",
    "clamp.*|clip|abs|masked_fill_?|nan_to_num|to|float|long|bool|astype|cast": "dropped-guard",
}
SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr)
Sorts = dict[str, str]  # by name: "size", or an array's rank and dtype
Edit = tuple[str, ast.expr, str]  # the kind of mistake, a node, and the text to put in its place
Row = dict[str, Any]  # what is known of a run, or of a mutant


def altered(node: ast.AST, **fields: object) -> str:
    twin = copy.copy(node)
    vars(twin).update(fields)
    return ast.unparse(twin)


def operand(node: ast.expr) -> str:
    loose = isinstance(node, ast.BinOp | ast.UnaryOp | ast.IfExp | ast.Compare | ast.BoolOp)
    return f"({ast.unparse(node)})" if loose else ast.unparse(node)


def swaps(kind: str, node: ast.expr, field: str = "elts") -> Iterator[Edit]:
    old = getattr(node, field)
    for n in range(len(old) - 1):
        yield kind, node, altered(node, **{field: [*old[:n], old[n + 1], old[n], *old[n + 2 :]]})


def other_axes(kind: str, nodes: list[ast.expr]) -> list[Edit]:
    axes = {ast.unparse(node): node for node in nodes if re.fullmatch(r"-?\d", ast.unparse(node))}
    others = [str(axis) for axis in range(-2, 3) if str(axis) not in axes]
    return [(kind, node, axis) for node in axes.values() for axis in others]


def off_by_one(end: ast.expr, is_upper: bool) -> list[str]:
    """As a person would write it: `-2`, not `-1 - 1`, and never `[:0]`."""
    text = ast.unparse(end)
    if re.fullmatch(r"-?\d+", text):
        return [str(n) for n in (int(text) - 1, int(text) + 1) if n or not is_upper]
    if re.search(r" [+-] 1$", text):
        return [text[:-4]]
    return [ast.unparse(ast.BinOp(end, sign, ast.Constant(1))) for sign in (ast.Add(), ast.Sub())]


def confusable(name: str, other: str, sorts: Sorts) -> bool:
    """Two sizes, two arrays of one rank and dtype, or two arrays whose names share a word."""
    if "size" in (sorts[name], sorts[other]):
        return sorts[name] == sorts[other]
    ours, theirs = (set(re.findall("[a-z]+", x.split(".")[-1])) for x in (name, other))
    return sorts[name] == sorts[other] or bool(ours & theirs)


def call_edits(call: ast.Call) -> Iterator[Edit]:
    owner, _, name = ast.unparse(call.func).rpartition(".")
    is_method = isinstance(call.func, ast.Attribute) and not re.fullmatch(LIBRARIES, owner)
    given = [vars(call.func)["value"], *call.args] if is_method else call.args
    axes = [word.value for word in call.keywords if word.arg in ("dim", "axis")]
    yield from other_axes("wrong-axis", axes + (given[1:] if re.fullmatch(AXIAL, name) else []))
    if name == "transpose" and len(given) == 3:
        yield from other_axes("swapped-axes", given[1:])
    for kind in (kind for names, kind in SWAPS.items() if re.fullmatch(names, name)):
        if given and isinstance(given[-1], ast.Tuple | ast.List):
            yield from swaps(kind, given[-1])
        elif is_method:
            yield from swaps(kind, call, "args")
    if given and owner != "self":
        yield from ((k, call, operand(given[0])) for n, k in DROPS.items() if re.fullmatch(n, name))
    kept = [word for word in call.keywords if word.arg not in ("keepdim", "keepdims")]
    yield "dropped-op", call, altered(call, keywords=kept)
    join = "cat" if owner == "torch" else "concatenate"
    if name in (join, "stack") and not is_method and owner:
        yield "cat-stack", call.func, f"{owner}.{'stack' if name == join else join}"


def edits(node: ast.AST, sorts: Sorts, building: bool) -> Iterator[Edit]:
    """The mistakes that a person could make at `node`. Some leave it as it is."""
    match node:
        case ast.Call():
            yield from call_edits(node)
        case ast.Assign([ast.Tuple() as sizes], other) | ast.Assign([other], ast.Tuple() as sizes):
            if re.search(r"(shape|size\(\))$", ast.unparse(other)):
                bare = sizes is node.targets[0]
                yield from (
                    (k, n, x[1:-1] if bare else x) for k, n, x in swaps("swapped-view", sizes)
                )
        case ast.Subscript(ast.Attribute(attr="shape"), index) if not isinstance(index, ast.Slice):
            yield from other_axes("wrong-axis", [index])
        case ast.Subscript(value, index) if re.search(r"\bNone\b", ast.unparse(index)):
            yield "dropped-op", node, operand(value)
        case ast.Slice(lower, upper):
            for end in filter(None, (lower, upper)):
                yield from (("off-by-one", end, text) for text in off_by_one(end, end is upper))
        case ast.BinOp(left, ast.Add(), right) if re.search(r"eps|e-\d+$", ast.unparse(right)):
            yield "dropped-guard", node, operand(left)
        case ast.BinOp(left, _, right) if building:
            sides = map(ast.unparse, (left, right))
            yield from (("constructor-size", node, x) for x in sides if sorts.get(x) == "size")
        case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()) if ast.unparse(node) in sorts:
            name = ast.unparse(node)
            kind = "constructor-size" if building and sorts[name] == "size" else "wrong-variable"
            yield from ((kind, node, other) for other in sorts if confusable(name, other, sorts))


def names_in(function: ast.FunctionDef) -> set[str]:
    """The names that could be mixed up: not `_`, and no counter."""
    nodes = list(ast.walk(function))
    loops = (node.target for node in nodes if isinstance(node, ast.For | ast.comprehension))
    counters = {name.id for loop in loops for name in ast.walk(loop) if isinstance(name, ast.Name)}
    names = {ast.unparse(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)}
    return {name for name in names - counters - {"_"} if not re.search(COUNTERS, name)}


def mistakes(statement: ast.stmt, sorts: Sorts, building: bool) -> Iterator[Edit]:
    """Leaves out `x = x` and a bare `x`: a person would have left out the whole line."""
    targets = [ast.unparse(target) for target in getattr(statement, "targets", [])]
    for kind, node, text in (e for n in ast.walk(statement) for e in edits(n, sorts, building)):
        whole = node is vars(statement)["value"]
        idle = whole and (text in targets or isinstance(statement, ast.Expr))
        if not idle and ast.unparse(node) not in (text, f"({text})"):
            yield kind, node, text


def spliced(source: str, node: ast.expr, text: str) -> str:
    lines = source.encode().splitlines(keepends=True)
    last = node.end_lineno or node.lineno
    line = lines[node.lineno - 1][: node.col_offset] + text.encode()
    lines[node.lineno - 1 : last] = [line + lines[last - 1][node.end_col_offset :]]
    return b"".join(lines).decode()


def candidates(files: dict[str, str], scopes: Row, rng: random.Random) -> Iterator[Row]:
    """Edits to executed statements. The kind is drawn first, so that no kind drowns the rest."""
    pools: dict[str, dict[tuple[str, ast.stmt], list[Edit]]] = {}
    for file in sorted(files.keys() - {"script.py"}):
        functions = (f for f in ast.walk(ast.parse(files[file])) if isinstance(f, ast.FunctionDef))
        homes = {part: f for f in functions for part in ast.walk(f) if isinstance(part, SIMPLE)}
        for statement in (part for part in homes if f"{file}:{part.lineno}" in scopes):
            home, scope = homes[statement], scopes[f"{file}:{statement.lineno}"]
            sorts = {name: scope[name] for name in sorted(scope.keys() & names_in(home))}
            for edit in mistakes(statement, sorts, home.name in ("__init__", "build", "setup")):
                pools.setdefault(edit[0], {}).setdefault((file, statement), []).append(edit)
    while kinds := sorted(kind for kind in pools if pools[kind]):
        pool = pools[rng.choice(kinds)]
        file, chosen = place = rng.choice(list(pool))
        kind, node, text = rng.choice(pool.pop(place))
        last = (chosen.end_lineno or 0) - (node.end_lineno or 0) + node.lineno
        row = {"kind": kind, "file": file, "first": chosen.lineno, "last": last}
        yield row | {
            "was": ast.unparse(node),
            "now": text,
            "code": spliced(files[file], node, text),
        }
