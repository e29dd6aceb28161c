"""Units and formulas over columns, by pint."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from importlib.resources import files
from typing import Any

import numpy as np
import pint

from nnvet.data.tables import find_name
from nnvet.model.errors import InputError

_OWN_UNIT = re.compile(r"\s*(\d[\d.eE+-]*)\s*([^\W\d]\w*)\s*=(.+)")
# pint works out whole powers exactly, however long that takes.
_HUGE_POWER = re.compile(r"(\^|\*\*)\W*(\d{3}|\d+\W*(\^|\*\*))")
_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
}
_FUNCTIONS: Mapping[str, Callable[..., Any]] = {"abs": abs, "sqrt": np.sqrt, "hypot": np.hypot}


@lru_cache(maxsize=8)
def units_with(*own: str) -> "Units":
    """Kept, because pint takes longer to load than a small file does."""
    return Units(own)


class Units:
    def __init__(self, own: Iterable[str]) -> None:
        """`own` holds equations such as `40 pixels = 1 m`."""
        # Loaded by hand, because a ready registry has cached its own idea of a pixel.
        self._registry: Any = pint.UnitRegistry(None, on_redefinition="ignore")
        self._registry.load_definitions(str(files("pint") / "default_en.txt"))
        self.factors = {equation: self._define(equation) for equation in own}

    def _define(self, equation: str) -> float:
        found = _OWN_UNIT.fullmatch(equation)
        if not found or not float(found[1]):
            raise InputError(f"{equation!r} is not of the form '40 pixels = 1 m'")
        # pint knows plurals of the singular.
        name = found[2].removesuffix("s") if len(found[2]) > 3 else found[2]
        other = self.amount(found[3])
        size = other.magnitude / float(found[1])
        self._registry.define(f"{name} = {size!r} * {other.units}")
        return float(1 / size)

    def knows(self, unit: str) -> bool:
        try:
            self.quantity(1.0, unit)
        except InputError:
            return False
        return True

    def amount(self, text: str) -> Any:
        """A quantity such as `1/30 s`."""
        return self._parsed(self._registry.Quantity, text)

    def quantity(self, values: Any, unit: str) -> Any:
        return self._registry.Quantity(values, self._parsed(self._registry.Unit, unit))

    def magnitude(self, quantity: Any, unit: str) -> Any:
        try:
            return quantity.m_as(self._parsed(self._registry.Unit, unit))
        except pint.PintError as error:
            raise InputError(str(error)) from error

    @staticmethod
    def _parsed(parse: Callable[[str], Any], text: str) -> Any:
        if _HUGE_POWER.search(text):
            raise InputError(f"cannot read the unit {text.strip()!r}: its power is too large")
        try:
            return parse(text)
        except Exception as error:  # pint's parser lets errors of every kind through
            raise InputError(f"cannot read the unit {text.strip()!r}: {error}") from error


class Formula:
    """Arithmetic over columns, with `d(x)` for the rate of change of x. It is never executed."""

    def __init__(self, text: str, names: Iterable[str]) -> None:
        try:
            self._tree = ast.parse(text.strip().replace("^", "**"), mode="eval").body
        except (SyntaxError, ValueError, RecursionError) as error:
            raise InputError(f"cannot read the formula {text!r}") from error
        nodes = list(ast.walk(self._tree))
        callees = {node.func for node in nodes if isinstance(node, ast.Call)}
        self.takes_rates = any(ast.unparse(callee) == "d" for callee in callees)
        self._columns = {}
        for node in nodes:
            if isinstance(node, ast.Name) and node not in callees:
                column = find_name(node.id, list(names))
                if column is None:
                    raise InputError(f"{node.id} is not one of the columns")
                self._columns[node.id] = column
        self.columns = tuple(self._columns.values())

    def evaluate(self, column: Callable[[str], Any], rate: Callable[[Any], Any]) -> Any:
        functions = {**_FUNCTIONS, "d": rate}

        def value(node: ast.expr) -> Any:
            match node:
                case ast.Constant(value=int() | float() as number):
                    return float(number)
                case ast.Name(id=name):
                    return column(self._columns[name])
                case ast.UnaryOp(op=op) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](value(node.operand))
                case ast.BinOp(op=ast.Pow()):
                    return value(node.left) ** value(node.right)
                case ast.BinOp(op=op) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](value(node.left), value(node.right))
                case ast.Call(func=ast.Name(id=name), keywords=[]) if name in functions:
                    return functions[name](*map(value, node.args))
            allowed = f"columns, numbers, + - * / ^ and {', '.join(functions)}"
            raise InputError(f"a formula holds {allowed}; not {ast.unparse(node)}")

        try:
            return value(self._tree)
        except (pint.PintError, TypeError, ArithmeticError, AttributeError) as error:
            raise InputError(str(error)) from error
