"""What a name in the source refers to, whatever it was imported as."""

import ast
from functools import lru_cache

from nnvet.source.text import tree_of


def full_name(node: ast.expr, file: str) -> str:
    """`torch.no_grad`, for `frozen` after `from torch import no_grad as frozen`.

    A name that the file did not import stays as it is written. Other expressions have no name.
    """
    tree = tree_of(file)
    return _resolve(node, _aliases(tree) if tree else {})


def last_name(node: ast.expr, file: str) -> str:
    """The name of a function or a method itself, without its module or its object."""
    return full_name(node, file).rpartition(".")[2]


def written_as(name: str, file: str) -> str:
    """The reverse: `nn.ReLU` for `torch.nn.ReLU`, after `from torch import nn`."""
    tree, package = tree_of(file), name.partition(".")[0]
    ways = [
        alias + name.removeprefix(full)
        for alias, full in (_aliases(tree) if tree else {}).items()
        if name.startswith(f"{full}.")
    ]
    return min(ways, key=len, default=f'__import__("{package}"){name.removeprefix(package)}')


def _resolve(node: ast.expr, aliases: dict[str, str]) -> str:
    match node:
        case ast.Name(name):
            return aliases.get(name, name)
        case ast.Attribute(owner, name):
            return f"{_resolve(owner, aliases)}.{name}"
    return ""


@lru_cache(maxsize=32)
def _aliases(tree: ast.Module) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                packages = (one.name.partition(".")[0] for one in names if not one.asname)
                aliases |= {name: name for name in packages}
                aliases |= {one.asname: one.name for one in names if one.asname}
            case ast.ImportFrom(module, names):
                aliases |= {one.asname or one.name: f"{module}.{one.name}" for one in names}
            case ast.Assign([ast.Name(name)], ast.Name(first) | ast.Attribute(ast.Name(first))):
                if first in aliases:  # as in `clock = time.perf_counter`
                    aliases[name] = _resolve(node.value, aliases)
    return aliases
