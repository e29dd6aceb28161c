"""Evaluates a jaxpr an operation at a time, and writes each into a record with its numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.sharding import SingleDeviceSharding

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax._compat import jaxprs_in_params
from nnvet.adapters.jax.replay.meshes import as_vmap, mesh_of, on_mesh, place_of
from nnvet.adapters.jax.trace.arrays import with_contents
from nnvet.adapters.jax.trace.effects import PURE_CALLBACK, call_back
from nnvet.adapters.jax.trace.equation_groups import Atom, EquationGroup, groups_of, has_code_inside
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.model.record import Record
from nnvet.source.frames import site_of_instructions

# Given an op (without outputs as yet), its input arrays and its results: the results to go on with.
Replace = Callable[[Op, list[Any], list[Any]], Sequence[Any]]


@dataclass(frozen=True, slots=True)
class Held:
    """An array with its Value. `rows` are those that a scan stacked to make it."""

    array: Any
    value: Value
    rows: Sequence["Held"] = ()

    @classmethod
    def given(cls, array: Any, site: Site = NOWHERE) -> "Held":
        return cls(array, with_contents(array, site=site))

    def moved_to(self, place: Any) -> "Held":
        return replace(self, array=jax.device_put(self.array, place))


@dataclass(frozen=True, slots=True)
class Context:
    """What a jaxpr runs inside."""

    site: Site = NOWHERE
    transforms: str = ""
    iteration: int | None = None  # of the innermost loop

    def inside(self, unit: EquationGroup) -> "Context":
        own = site_of_instructions(unit.origin.callers)
        site = Site(own.frames + self.site.frames, own.direct) if own.frames else self.site
        # A backward pass that makes checkpointed values again runs forward code.
        again = "rematted_computation" in unit.origin.transforms
        return Context(
            site, "jvp(" if again else self.transforms + unit.origin.transforms, self.iteration
        )

    @property
    def is_backward(self) -> bool:
        return "transpose(" in self.transforms


class Interpreter:
    """Goes into jit, scan, while, cond, pmap, checkpoint and custom derivatives."""

    def __init__(self, record: Record, replace: Replace | None = None) -> None:
        self._record = record
        self._replace = replace
        self._units: dict[Jaxpr, list[EquationGroup]] = {}

    def call(self, function: Callable[..., Any], *args: Any) -> tuple[list[Held], Any]:
        """Trace and evaluate `function`: its flat inputs, and its result with `Held` leaves."""
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        inputs = [Held.given(leaf) for leaf in jax.tree.leaves(args)]
        return inputs, jax.tree.unflatten(jax.tree.structure(shapes), self.run(closed, inputs))

    def run(
        self, code: ClosedJaxpr | Jaxpr, inputs: Sequence[Held], context: Context | None = None
    ) -> list[Held]:
        mesh = None if context else mesh_of(one.array for one in inputs)
        if getattr(mesh, "explicit_axes", None):
            with on_mesh(mesh):
                return self.run(code, inputs, Context())
        context = context or Context()
        jaxpr, consts = (code.jaxpr, code.consts) if isinstance(code, ClosedJaxpr) else (code, [])
        given = [*(self.constant(const, context) for const in consts), *inputs]
        held = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(atom: Atom) -> Held:
            return held[atom] if isinstance(atom, Var) else Held.given(atom.val, context.site)

        if jaxpr not in self._units:
            self._units[jaxpr] = groups_of(jaxpr)
        for unit in self._units[jaxpr]:
            eqn, inner = unit.eqns[-1], context.inside(unit)
            if has_code_inside(eqn):
                results = self._enter(eqn, [read(atom) for atom in eqn.invars], inner)
            else:
                results = self._evaluate(unit, held, inner)
            held.update(zip(unit.outputs, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def constant(self, array: Any, context: Context) -> Held:
        """An array that the function closed over."""
        return Held.given(array, context.site)

    def wrote(self, op: Op, unit: EquationGroup, context: Context) -> None:
        """Called for each op, once it is in the record."""

    def iterate(self, body: ClosedJaxpr, inputs: list[Held], context: Context) -> list[Held]:
        """One turn of a loop."""
        return self.run(body, inputs, context)

    def _evaluate(self, unit: EquationGroup, held: dict[Var, Held], context: Context) -> list[Held]:
        if unit.eqns[-1].effects and not unit.outputs:
            return []  # a print, which the script has seen already
        made: dict[Var, Any] = {}
        for eqn in unit.eqns:
            arrays = [
                atom.val
                if isinstance(atom, Literal)
                else made[atom]
                if atom in made
                else held[atom].array
                for atom in eqn.invars
            ]
            evaluate = call_back if eqn.primitive.name == PURE_CALLBACK else _compat.bind
            made.update(zip(eqn.outvars, evaluate(eqn, arrays), strict=True))
        inputs = [held[atom] for atom in unit.operands if isinstance(atom, Var)]
        op = Op(
            unit.name,
            Kind.GRADIENT if context.is_backward else unit.kind,
            tuple(one.value for one in inputs),
            context.site,
            tuple(
                held[atom].value if isinstance(atom, Var) else _number(atom)
                for atom in unit.operands
            ),
            _settings(unit.eqns[-1]),
        )
        results = [made[var] for var in unit.outputs]
        if self._replace:
            results = list(self._replace(op, [one.array for one in inputs], results))
        outputs = self.add(op, results)
        self.wrote(op, unit, context)
        return outputs

    def add(self, op: Op, results: Sequence[Any]) -> list[Held]:
        outputs = [Held(array, with_contents(array, op)) for array in results]
        op.outputs = tuple(one.value for one in outputs)
        self._record.add(op)
        return outputs

    def _enter(self, eqn: JaxprEqn, inputs: list[Held], context: Context) -> list[Held]:
        match eqn.primitive.name:
            case "scan":
                return self._scan(eqn.params, inputs, context)
            case "while":
                return self._while(eqn.params, inputs, context)
            case "shard_map":
                return self._shard_map(eqn, inputs, context)
            case "cond":
                return self.run(eqn.params["branches"][int(inputs[0].array)], inputs[1:], context)
        closed = (value for value in eqn.params.values() if isinstance(value, ClosedJaxpr))
        return self.run(
            next(closed, None) or next(iter(jaxprs_in_params(eqn.params))), inputs, context
        )

    def _shard_map(self, eqn: JaxprEqn, inputs: list[Held], context: Context) -> list[Held]:
        mesh = mesh_of(one.array for one in inputs)
        device = SingleDeviceSharding(jax.local_devices()[0])
        with on_mesh(None):
            results = self.run(as_vmap(eqn), [one.moved_to(device) for one in inputs], context)
            places = (place_of(var, mesh) if mesh else device for var in eqn.outvars)
            return list(map(Held.moved_to, results, places))

    def _while(self, params: dict[str, Any], inputs: list[Held], context: Context) -> list[Held]:
        first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        for_test, for_body, carry = inputs[:first], inputs[first:second], inputs[second:]
        turn = replace(context, iteration=0)
        # Under vmap there is a test for each example, and finished examples keep their values.
        while np.any(going := self.iterate(params["cond_jaxpr"], for_test + carry, turn)[0].array):
            results = self.iterate(params["body_jaxpr"], for_body + carry, turn)
            carry = [self._merge(going, *pair, turn) for pair in zip(results, carry, strict=True)]
            turn = replace(turn, iteration=(turn.iteration or 0) + 1)
        return carry

    def _merge(self, going: Any, new: Held, old: Held, context: Context) -> Held:
        if np.all(going):
            return new
        mask = jnp.expand_dims(going, range(going.ndim, new.array.ndim))
        op = Op("merge", Kind.OTHER, (new.value, old.value), context.site)
        return self.add(op, [jnp.where(mask, new.array, old.array)])[0]

    def _scan(self, params: dict[str, Any], inputs: list[Held], context: Context) -> list[Held]:
        body, length, places = params["jaxpr"], params["length"], _compat.carried_by_scan(params)
        first, second, carried = places.start, places.stop, len(places)
        consts, carry, sequences = inputs[:first], inputs[first:second], inputs[second:]
        rows: list[list[Held]] = [[] for _ in range(length)]
        for index in range(length)[:: -1 if params["reverse"] else 1]:
            taken = [self._row(sequence, index, context) for sequence in sequences]
            results = self.iterate(body, consts + carry + taken, replace(context, iteration=index))
            carry, rows[index] = results[:carried], results[carried:]
        kinds = body.out_avals[carried:]
        columns = ([row[position] for row in rows] for position in range(len(kinds)))
        return carry + [self._stack(*pair, context) for pair in zip(columns, kinds, strict=True)]

    def _row(self, sequence: Held, index: int, context: Context) -> Held:
        if sequence.rows:
            return sequence.rows[index]
        op = Op("index", Kind.INDEX, (sequence.value,), context.site, args={"index": (index,)})
        return self.add(op, [jax.lax.dynamic_index_in_dim(sequence.array, index, 0, False)])[0]

    def _stack(self, rows: list[Held], kind: Any, context: Context) -> Held:
        arrays = [row.array for row in rows]
        array = jnp.stack(arrays) if rows else jnp.zeros((0, *kind.shape), kind.dtype)
        op = Op(
            "stack", Kind.STACK, tuple(row.value for row in rows), context.site, args={"axis": 0}
        )
        return replace(self.add(op, [array])[0], rows=rows)


def _number(operand: Literal | float) -> Any:
    return np.asarray(operand.val).tolist() if isinstance(operand, Literal) else operand


def _settings(eqn: JaxprEqn) -> dict[str, Any]:
    keys = {"axes": "axis", "axis": "axis", "dimension": "axis", "permutation": "permutation"}
    return {keys[key]: setting for key, setting in eqn.params.items() if key in keys}
