"""Tells a comparison of JAX's ops and steps.

The script gets the results of its own compiled code. The values inside a jitted function come from
a second program, which returns them all.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.replay.interpreter import Context, Held, Interpreter
from nnvet.adapters.jax.trace.arrays import is_inexact, is_readable, to_numpy
from nnvet.adapters.jax.trace.effects import PURE_CALLBACK, equations_in
from nnvet.adapters.jax.trace.equation_groups import EquationGroup
from nnvet.adapters.jax.trace.vocabulary import of_function, of_primitive
from nnvet.adapters.taps import Listener, Tap, magnitudes_of
from nnvet.analysis.trees import Array, named_leaves
from nnvet.engine.trace import Trace
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.graph import Op, Shape, Value

_MOST_OPS = 6_000  # of one call, with its loops unrolled: XLA compiles about 2,000 a second


class JaxTap(Tap):
    def __init__(self, listener: Listener, patches: Patches) -> None:
        self._listener = listener
        self._shapes: list[Shape] = []  # of the weights, as a gradient was last taken
        self._weights: dict[Any, slice | None] = {}  # among the arguments of each function
        _compat.hook(patches, "run jit", listener.hook(self._jit))
        _compat.hook(patches, "run primitive", listener.hook(self._primitive))
        _compat.hook(patches, "differentiate", listener.hook(self._differentiate))
        listener.attach(self)

    def owns(self, thing: object) -> bool:
        return isinstance(thing, jax.Array) and not isinstance(thing, jax.core.Tracer)

    def read(self, array: Any) -> Array | None:
        # A view of the array's memory would keep a later call from donating it.
        return to_numpy(array).copy() if is_readable(array) else None

    def switch(self, is_on: bool) -> None:
        if is_on:
            _compat.forget_fast_paths()

    def _differentiate(self, proceed: Proceed, function: Any, /, *args: Any, **rest: Any) -> None:
        weights, is_eager = jax.tree.leaves(args), _compat.is_untransformed()
        if is_eager:
            self._begin_step(weights)
        loss = proceed(function, *args, **rest)[0]
        self._shapes = [np.shape(one) for one in weights]
        if is_eager:
            self._took_loss(loss)

    def _begin_step(self, weights: Sequence[Any]) -> None:
        with self._listener.busy():
            magnitudes = magnitudes_of(to_numpy(one) for one in weights if is_inexact(one))
        self._listener.begin_step(weights, magnitudes)

    def _took_loss(self, result: Any) -> None:
        """It is taken to be the first lone float, or else what a table of metrics calls so."""
        found = named_leaves({"": result}, lambda one: one if self.owns(one) else None)
        lone = {name: one for name, one in found.items() if not one.shape and is_inexact(one)}
        if names := sorted(lone, key=lambda name: not name.endswith("['loss']")):
            with self._listener.busy():
                number = float(to_numpy(lone[names[0]]))
            self._listener.took_loss(lone[names[0]], number)

    def _jit(self, proceed: Proceed, *arguments: Any) -> None:
        jitted, arrays, function = arguments[:3]
        if not _compat.is_untransformed():
            return
        code, listener = jitted.params["jaxpr"], self._listener
        if code not in self._weights:
            self._weights[code] = self._weights_among(arrays) if _trains(code) else None
        if weights := self._weights[code]:
            self._begin_step(arrays[weights])
        elif not listener.is_tracing:
            return
        name = jitted.params["name"] if _compat.is_single_primitive(function) else ""
        result, flat, *_ = self._run(lambda: proceed(*arguments), code, arrays, name, 1)
        proceed.result = _compat.jit_reply(jitted, arrays, list(flat))  # to hear the next call too
        if weights:
            self._took_loss(result)

    def _weights_among(self, arrays: Sequence[Any]) -> slice:
        shapes, count = [np.shape(one) for one in arrays], len(self._shapes)
        starts = (n for n in range(len(shapes)) if shapes[n : n + count] == self._shapes)
        return slice(start, start + count) if (start := next(starts, -1)) >= 0 else slice(0)

    def _primitive(self, proceed: Proceed, *arguments: Any) -> None:
        _, primitive, arrays, params = arguments[:4]
        if self._listener.is_tracing:
            code = params["jaxpr"] if primitive is _compat.jit_primitive() else None
            name = "" if code else primitive.name
            self._run(lambda: proceed(*arguments), code, arrays, name, None)

    def _run(
        self, run: Callable[[], Any], code: Any, arrays: Any, primitive: str, part: int | None
    ) -> Any:
        """The arrays that `run` makes are its result, or that `part` of it."""
        listener = self._listener
        if not listener.is_tracing:
            return run()
        is_whole = primitive or _compat.is_built_in(code.jaxpr)
        with listener.busy():
            inputs = [listener.node_of(one) for one in arrays]
            inner = [] if is_whole else self._look_inside(code, arrays, inputs)
        with listener.unheard():
            result = run()
        with listener.busy():
            named = (
                of_primitive(primitive) if primitive else of_function(_compat.name_of(code.jaxpr))
            )
            settings = {str(n): one for n, one in enumerate(arrays) if isinstance(one, int | float)}
            settings |= {"detached": True} if named[0] == "detach" else {}
            for position, array in enumerate(jax.tree.leaves(result[part] if part else result)):
                node = inner[position] if position < len(inner) else None
                node = listener.add(*named, array, inputs, settings) if node is None else node
                listener.bind(array, node)
        return result

    def _look_inside(self, code: Any, arrays: Any, inputs: list[int | None]) -> list[int | None]:
        listener, program = self._listener, _program_of(code)
        made = program.results(arrays) if program else []
        if not (program and made):
            return []
        nodes = dict(zip(program.inputs, inputs, strict=True))
        nodes |= {value: listener.node_of(array) for value, array in program.constants.items()}
        for (op, _, codes), results in zip(program.ops, made, strict=True):
            numbers = {str(n): one for n, one in enumerate(op.operands)} | dict(op.args)
            numbers |= {"detached": True} if op.name == "detach" else {}
            given = [nodes.get(value) for value in op.inputs]
            for value, array in zip(op.outputs, results, strict=True):
                nodes[value] = listener.add(op.name, op.kind, array, given, numbers, op.site, codes)
        return [nodes.get(value) for value in program.outputs]


class _TooLongError(Exception):
    pass


class _Program(Interpreter):
    """A jaxpr's ops, and what gives the results of them all."""

    def __init__(self, code: Any) -> None:
        super().__init__(Trace(keeps_numbers=False))
        self._code = code
        self._compiled: Any = _compat.jit_with(self._evaluate_all, xla_backend_optimization_level=0)
        self.ops: list[tuple[Op, Sequence[Any], Sequence[Any]]] = []  # with results and codes
        self.constants: dict[Value, Any] = {}
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []

    def results(self, arrays: Sequence[Any]) -> Any:
        try:
            return self._compiled(*arrays)
        except jax.errors.JAXTypeError:  # a branch that depends on the numbers
            self._compiled = self._evaluate_all
            return self._compiled(*arrays)

    def _evaluate_all(self, *arrays: Any) -> list[Sequence[Any]]:
        given = [Held.given(array) for array in arrays]
        self.ops, self.inputs = [], [one.value for one in given]
        self.outputs = []
        with suppress(_TooLongError):
            self.outputs = [one.value for one in self.run(self._code, given)]
        return [results for _, results, _ in self.ops]

    def constant(self, array: Any, context: Context) -> Held:
        held = super().constant(array, context)
        self.constants[held.value] = array
        return held

    def add(self, op: Op, results: Sequence[Any]) -> list[Held]:
        if len(self.ops) >= _MOST_OPS:
            raise _TooLongError
        self.ops.append((op, results, ()))
        return super().add(op, results)

    def wrote(self, op: Op, unit: EquationGroup, context: Context) -> None:
        self.ops[-1] = (*self.ops[-1][:2], [code for code, _ in unit.origin.callers])


@lru_cache(maxsize=64)
def _program_of(code: Any) -> _Program | None:
    """None if running it twice would run the script's own Python twice."""
    names = (one.primitive.name for one in equations_in(code))
    return None if any(name in (PURE_CALLBACK, "io_callback") for name in names) else _Program(code)


def _trains(code: Any) -> bool:
    return any("transpose(" in _compat.transforms_of(one.source_info) for one in equations_in(code))
