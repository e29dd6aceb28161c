"""Groups a jaxpr's equations into the operations that were written, such as one `softmax`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Any

from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax._compat import Instruction, jaxprs_in_params
from nnvet.adapters.jax.trace.shards import is_mappable
from nnvet.adapters.jax.trace.vocabulary import of_function, of_primitive
from nnvet.model.kinds import Kind

Atom = Var | Literal

# Primitives that JAX puts in to make the operands of the next one agree.
_HELPERS = {"broadcast_in_dim", "convert_element_type", "stage"}
# Functions that leave several primitives in a jaxpr, and whose steps mean nothing to their caller.
_WHOLE = {"softmax", "log_softmax", "logsumexp", "gelu", "mean", "index", "stack", "attention"}
_CALLS = {"jit", "closed_call", "remat2", "custom_jvp_call", "custom_vjp_call"}
_CALLS |= {"pjit", "custom_vjp_call_jaxpr"}  # before JAX 0.7
_CONTROL_FLOW = {"scan", "while", "cond"}


@dataclass(frozen=True)
class Origin:
    """Where an equation came from."""

    callers: tuple[Instruction, ...]  # the stack outside JAX, innermost first
    function: str  # the function of `_WHOLE` that it is a part of, if any
    transforms: str  # such as "transpose(jvp(dense))"

    @classmethod
    def of(cls, eqn: JaxprEqn) -> "Origin":
        stack = _compat.stack_of(eqn.source_info)
        inside = list(takewhile(lambda entry: _compat.is_jaxs(entry[0]), stack))
        names = (of_function(code.co_name)[0] for code, _ in reversed(inside[-2:]))
        return cls(
            tuple(entry for entry in stack if not _compat.is_jaxs(entry[0])),
            next((name for name in names if name in _WHOLE), ""),
            _compat.transforms_of(eqn.source_info),
        )


@dataclass(frozen=True)
class EquationGroup:
    eqns: Sequence[JaxprEqn]
    origin: Origin
    name: str
    kind: Kind
    operands: Sequence[Atom | float]
    outputs: Sequence[Var]
    leads: bool  # whether it is the first that its call wrote


def has_code_inside(eqn: JaxprEqn) -> bool:
    """Whether `eqn` runs a function that is not one of JAX's own."""
    name = eqn.primitive.name
    if name not in _CALLS:
        return name in _CONTROL_FLOW or is_mappable(eqn)
    return not all(map(_compat.is_built_in, jaxprs_in_params(eqn.params)))


def groups_of(jaxpr: Jaxpr) -> list[EquationGroup]:
    readers: dict[Var, set[int]] = {}
    for reader, atoms in [(jaxpr, jaxpr.outvars), *((eqn, eqn.invars) for eqn in jaxpr.eqns)]:
        for var in variables(atoms):
            readers.setdefault(var, set()).add(id(reader))
    return [
        _unit(eqns, origin, readers, leads=position == 0)
        for origin, written in groupby(jaxpr.eqns, Origin.of)
        for position, eqns in enumerate(_parts(list(written), origin))
    ]


def variables(atoms: Sequence[Any]) -> list[Var]:
    return [atom for atom in atoms if isinstance(atom, Var)]


def _parts(eqns: list[JaxprEqn], origin: Origin) -> Iterator[list[JaxprEqn]]:
    """Splits what one call wrote, leaving each helper with the equation that it serves."""
    if origin.function and not any(map(has_code_inside, eqns)):
        yield eqns
        return
    helpers: list[JaxprEqn] = []
    for eqn in eqns:
        if eqn.primitive.name in _HELPERS:
            helpers.append(eqn)
            continue
        served = [] if has_code_inside(eqn) else _serving(helpers, eqn)
        yield from ([helper] for helper in helpers if helper not in served)
        yield [*served, eqn]
        helpers = []
    yield from ([helper] for helper in helpers)


def _serving(helpers: list[JaxprEqn], eqn: JaxprEqn) -> list[JaxprEqn]:
    wanted = set(variables(eqn.invars))
    for helper in reversed(helpers):
        if helper.outvars[0] in wanted:
            wanted.update(variables(helper.invars))
    return [helper for helper in helpers if helper.outvars[0] in wanted]


def _unit(
    eqns: list[JaxprEqn], origin: Origin, readers: dict[Var, set[int]], leads: bool
) -> EquationGroup:
    own = set(map(id, eqns))
    made = [var for eqn in eqns for var in eqn.outvars]
    outputs = [var for var in made if var in eqns[-1].outvars or readers.get(var, own) - own]
    if origin.function and not has_code_inside(eqns[-1]):
        read = dict.fromkeys(var for eqn in eqns for var in variables(eqn.invars))
        operands = [var for var in read if var not in made]
        return EquationGroup(eqns, origin, *of_function(origin.function), operands, outputs, leads)
    return EquationGroup(eqns, origin, *_name_of(eqns[-1]), _operands(eqns), outputs, leads)


def _name_of(eqn: JaxprEqn) -> tuple[str, Kind]:
    if eqn.primitive.name in _CALLS:
        inner = next(iter(jaxprs_in_params(eqn.params)))
        return of_function(eqn.params.get("name") or _compat.name_of(inner))
    return of_primitive(eqn.primitive.name)


def _operands(eqns: list[JaxprEqn]) -> list[Atom | float]:
    *helpers, main = eqns
    sources: dict[Var, Atom] = {}

    def source(atom: Atom) -> Atom:
        return sources.get(atom, atom) if isinstance(atom, Var) else atom

    for helper in helpers:
        sources[helper.outvars[0]] = source(helper.invars[0])
    operands: list[Atom | float] = [source(atom) for atom in main.invars]
    if main.primitive.name == "integer_pow":
        operands.append(main.params["y"])
    elif main.primitive.name == "select_n":
        operands[1:] = operands[:0:-1]
    return operands
