"""Reads a jaxpr for its random draws: what each one's key depends on, and where its numbers go."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Var

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax._compat import jaxprs_in_params
from nnvet.adapters.jax.trace.vocabulary import SAMPLERS
from nnvet.model.jax_events import Draw
from nnvet.model.location import NOWHERE, Site
from nnvet.source.frames import site_of_instructions

_PRIMITIVES = ("random_bits", "random_gamma")
_UNKNOWN = -1  # a source that is neither an input nor a loop, such as a callback


@dataclass(frozen=True, eq=False)
class Found(Draw):
    sources: frozenset[object]  # of its key: positions of inputs, constants, loops that move it
    first_use: Site  # where its key was first split or drawn from


@dataclass(frozen=True)
class _Fact:
    """What is known of one variable."""

    sources: frozenset[object] = frozenset()
    draws: frozenset[Found] = frozenset()
    first_use: Site | None = None


class KeyFlow:
    def __init__(self, code: Jaxpr, caller: Site = NOWHERE) -> None:
        self.draws: list[Found] = []
        self.stale: list[Found] = []  # those that a loop repeats
        self._caller = caller
        self._stack: list[_compat.Instruction] = []  # at the call that is being read
        self._transforms = ""
        self._projected: set[Var] = set()  # by a random matrix
        inputs = [_Fact(frozenset({position})) for position in range(len(code.invars))]
        facts = self._read(code, inputs) if _draws(code) else []
        self.reaching = [fact.draws for fact in facts]  # for each output
        # The inputs that come back changed as keys or counters, for the caller to pass in again.
        self.advanced = frozenset().union(
            *(
                fact.sources
                for var, fact in zip(code.outvars, facts, strict=False)
                if _is_counter(var) and var not in code.invars and not fact.draws
            )
        )
        returned = {var for var in code.outvars if isinstance(var, Var)}
        self.kept = {position for position, var in enumerate(code.invars) if var in returned}
        # One draw for each set of inputs that keys come from, since the others go as it does.
        reached = frozenset().union(*self.reaching)
        known = ((self.inputs_of(one), one) for one in reversed(self.draws) if one in reached)
        chosen = {tuple(inputs): one for inputs, one in known if inputs is not None}
        self.telling = [(one, inputs) for inputs, one in chosen.items()]

    def inputs_of(self, draw: Found) -> list[int] | None:
        """The inputs that settle the numbers of `draw`; None if something else has a say."""
        positions = sorted(one for one in draw.sources if isinstance(one, int))
        return None if _UNKNOWN in positions else positions

    def _read(self, code: Jaxpr | ClosedJaxpr, inputs: Sequence[_Fact]) -> list[_Fact]:
        jaxpr = code.jaxpr if isinstance(code, ClosedJaxpr) else code
        facts = dict(zip(jaxpr.invars, inputs, strict=True))
        # A constant table may be data, and so counts as a source; a constant scale does not.
        facts |= {var: _Fact(frozenset({var})) for var in jaxpr.constvars if _rank(var) > 1}

        def read(atoms: Sequence[Any]) -> list[_Fact]:
            return [facts.get(one, _PLAIN) if isinstance(one, Var) else _PLAIN for one in atoms]

        for eqn in jaxpr.eqns:
            facts.update(zip(eqn.outvars, self._results(eqn, read(eqn.invars)), strict=True))
        return read(jaxpr.outvars)

    def _results(self, eqn: JaxprEqn, inputs: list[_Fact]) -> list[_Fact]:
        name, fact = eqn.primitive.name, _merged(inputs)
        inner = list(jaxprs_in_params(eqn.params))
        if inner and (name in ("scan", "while") or not _compat.is_built_in(inner[0])):
            return self._enter(eqn, inner, inputs)
        if eqn.effects or "callback" in name:
            fact = replace(fact, sources=fact.sources | {_UNKNOWN})
        if name in _PRIMITIVES or any(map(_draws, inner)):
            fact = replace(fact, draws=fact.draws | {self._draw(eqn, inputs[0])})
        elif name.startswith("random_") and fact.first_use is None:
            fact = replace(fact, first_use=self._site(eqn))
        elif fact.draws and name.startswith("reduce_") and not self._is_backward(eqn):
            fact = replace(fact, draws=frozenset())  # a score, which may well be added up
        elif name == "dot_general":
            data, matrix = inputs[::-1] if _rank(eqn.invars[1]) == 1 else inputs
            projections = {draw for draw in matrix.draws if _projects(draw, matrix, data)}
            fact = replace(fact, draws=fact.draws - projections)  # which are meant to be fixed
            self._projected.update(eqn.outvars if projections else ())
        elif name == "add" and isinstance(first := eqn.invars[0], Var) and first in self._projected:
            fact = replace(fact, draws=inputs[0].draws)  # the phase of random Fourier features
        return [fact] * len(eqn.outvars)

    def _is_backward(self, eqn: JaxprEqn) -> bool:
        return "transpose(" in self._transforms + _compat.transforms_of(eqn.source_info)

    def _draw(self, eqn: JaxprEqn, key: _Fact) -> Found:
        names = (code.co_name for code, _ in _compat.stack_of(eqn.source_info)[::-1])
        name = next((name for name in names if name in SAMPLERS), "a draw")
        site = self._site(eqn)
        self.draws.append(Found(name, site, key.sources, key.first_use or site))
        return self.draws[-1]

    def _stack_at(self, eqn: JaxprEqn) -> list[_compat.Instruction]:
        return _compat.stack_of(eqn.source_info) + self._stack

    def _site(self, eqn: JaxprEqn) -> Site:
        stack = self._stack_at(eqn)
        inside = len(list(takewhile(lambda entry: _compat.is_jaxs(entry[0]), stack)))
        site = site_of_instructions(stack[inside:])
        return Site(site.frames + self._caller.frames, site.direct)

    def _enter(self, eqn: JaxprEqn, inner: list[Jaxpr], inputs: list[_Fact]) -> list[_Fact]:
        site, outside = self._site(eqn), (self._stack, self._transforms)
        self._stack = self._stack_at(eqn)
        self._transforms += _compat.transforms_of(eqn.source_info)
        try:
            return self._inside(eqn, inner, inputs, site)
        finally:
            self._stack, self._transforms = outside

    def _inside(
        self, eqn: JaxprEqn, inner: list[Jaxpr], inputs: list[_Fact], site: Site
    ) -> list[_Fact]:
        params, name = eqn.params, eqn.primitive.name
        if name == "scan":
            carried = _compat.carried_by_scan(params)
            repeats = params["length"] > 1
            return self._loop(inner[0], inputs, carried, site if repeats else NOWHERE)
        if name == "while":
            given = inputs[params["cond_nconsts"] :]
            carried = range(params["body_nconsts"], len(given))
            results = self._loop(params["body_jaxpr"].jaxpr, given, carried, site)
            length = _Fact(_merged(inputs).sources)
            return [_merged([fact, length]) for fact in results]
        if name == "cond":
            branches = [self._read(branch, inputs[1:]) for branch in inner]
            return [_merged([inputs[0], *facts]) for facts in zip(*branches, strict=True)]
        sizes = len(inner[0].invars), len(inner[0].outvars)
        if len(inner) == 1 and sizes == (len(inputs), len(eqn.outvars)):
            return self._read(inner[0], inputs)
        return [_merged([*inputs, _Fact(frozenset({_UNKNOWN}))])] * len(eqn.outvars)

    def _loop(self, body: Jaxpr, inputs: list[_Fact], carried: range, site: Site) -> list[_Fact]:
        kept = {p for n, p in enumerate(carried) if body.outvars[n] is body.invars[p]}
        loop, draws, stale = object(), len(self.draws), len(self.stale)
        given = [
            _Fact(fact.sources | ({loop} if p >= carried.start and p not in kept else set()))
            for p, fact in enumerate(inputs)
        ]
        while True:  # until all that can reach a carry has reached it
            del self.draws[draws:], self.stale[stale:]
            results, before = self._read(body, given), list(given)
            for position, fact in zip(carried, results, strict=False):
                given[position] = _Fact(given[position].sources | fact.sources)
            if given == before:
                break
        fed_back = _merged(results[: len(carried)]).draws
        for draw in self.draws[draws:]:
            # A recurrent layer may hold its dropout mask; a library's loop has a setting for it.
            is_locked_mask = draw.name == "bernoulli" and "jvp(" in self._transforms
            if loop not in draw.sources and draw in fed_back and site.direct and not is_locked_mask:
                self.stale.append(draw)
        earlier = _merged(inputs).draws
        return [_Fact(fact.sources - {loop}, fact.draws | earlier) for fact in results]


_PLAIN = _Fact()


def _merged(facts: Iterable[_Fact]) -> _Fact:
    telling = [fact for fact in facts if fact is not _PLAIN]
    if len(telling) < 2:
        return telling[0] if telling else _PLAIN
    return _Fact(
        frozenset().union(*(fact.sources for fact in telling)),
        frozenset().union(*(fact.draws for fact in telling)),
        next((fact.first_use for fact in telling if fact.first_use), None),
    )


def _projects(draw: Found, matrix: _Fact, data: _Fact) -> bool:
    """As opposed to being weighed by its own scores, as in an evolution strategy."""
    is_scored = bool(draw.sources) and draw.sources < data.sources and not data.draws
    return matrix.sources <= draw.sources and not is_scored


def _rank(atom: Any) -> int:
    return len(getattr(atom.aval, "shape", ()))


def _is_counter(var: Any) -> bool:
    return isinstance(var, Var) and str(getattr(var.aval, "dtype", "")).startswith(
        ("key", "uint32")
    )


def _draws(jaxpr: Jaxpr) -> bool:
    return any(
        eqn.primitive.name in _PRIMITIVES or any(map(_draws, jaxprs_in_params(eqn.params)))
        for eqn in jaxpr.eqns
    )
