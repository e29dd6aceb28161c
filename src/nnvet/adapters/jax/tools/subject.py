"""The capture of a JAX function."""

import re
import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from itertools import product, takewhile
from pathlib import PurePath
from types import CodeType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.replay.interpreter import Context, Held, Interpreter
from nnvet.adapters.jax.tools.mapped import mapped
from nnvet.adapters.jax.trace.arrays import is_inexact, is_key, to_numpy
from nnvet.adapters.jax.trace.equation_groups import EquationGroup
from nnvet.analysis.trees import Array, Arrays, Path, leaves, with_leaves
from nnvet.engine.capture import UnavailableError
from nnvet.engine.subject import Start, Subject, Trial, is_blank, shake
from nnvet.engine.trace import Trace
from nnvet.model.graph import Call, Component, Op, Value
from nnvet.source.frames import is_users

_LAYER_LIBRARIES = {"flax", "equinox", "haiku"}
_PARAMETER_DEPTH = 3  # an argument, a layer, a name; data lies less deep in the arguments
_NEEDS_NUMBERS = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


class JaxSubject(Subject):
    packages = ("jax", "jaxlib", "flax", "equinox")

    def __init__(
        self,
        model: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any] | None = None,
        start: Start | None = None,
    ) -> None:
        super().__init__(model, args, kwargs, start)
        self._blanks: dict[int | Path, Any] | None = None
        self._compiled: dict[object, Callable[..., Any]] = {}

    @staticmethod
    def is_array(thing: object) -> bool:
        return isinstance(thing, jax.Array | np.ndarray) and not is_key(thing)

    @classmethod
    def kept(cls, tree: Any) -> Any:
        with jax.core.eval_context():
            flat, structure = jax.tree.flatten(tree)
            # Before Flax 0.11, an NNX object is a leaf, though it holds arrays.
            if (nnx := sys.modules.get("flax.nnx")) and (
                objects := {
                    n: one for n, one in enumerate(flat) if isinstance(one, _compat.nnx_object())
                }
            ):
                graph, state = nnx.split(objects)
                copies = nnx.merge(graph, jax.tree.map(_numbers_of, state))
                flat = [copies.get(n, one) for n, one in enumerate(flat)]
            return jax.tree.unflatten(structure, map(_numbers_of, flat))

    @classmethod
    def arrays_of(cls, tree: Any) -> list[Any]:
        return list(filter(cls.is_array, jax.tree.leaves(tree)))

    @classmethod
    def batched(
        cls, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]] | None:
        return mapped(function, args, kwargs, cls.kept)

    @staticmethod
    def uncompiled() -> AbstractContextManager[object]:
        return jax.disable_jit()

    @cached_property
    def _output_paths(self) -> list[Path]:
        return list(self.results(self.form))

    def to_numpy(self, array: Any) -> Array:
        return to_numpy(array)

    def from_numpy(self, array: Array, like: Any, float64: bool = False) -> Any:
        is_wide = (
            float64 and _compat.float64_switch().value and jnp.issubdtype(like.dtype, jnp.floating)
        )
        return jax.device_put(array.astype(np.float64 if is_wide else like.dtype))

    @contextmanager
    def isolated(self, trial: Trial) -> Iterator[None]:
        if trial.gpu:
            raise UnavailableError("nnvet cannot move a JAX function to another device")
        precision = _compat.float64_switch()(trial.float64 or _compat.float64_switch().value)
        # The script may be in the middle of a `grad`.
        with jax.core.eval_context(), precision, self.isolation(trial, _leave_arrays) as isolation:
            isolation.protect(self.model, *self.arguments(dict.fromkeys(self.inputs)))
            isolation.protect(*self.protected)
            yield

    def call(self, trial: Trial) -> Any:
        arrays = self.natives(trial.inputs, trial.float64)
        if trial.trace is not None or trial.shaken:
            return self._interpret(arrays, trial, trial.trace or Trace())
        if self.form is None:  # a first call may make weights, which must not be tracers
            return self._apply(arrays, trial)
        outputs = self._whole(self._outputs, trial, arrays)
        floats = filter(is_inexact, outputs)
        if trial.float64 and any(array.dtype.itemsize < 8 for array in floats):
            raise UnavailableError("the model fixes its dtype")
        return self.rebuilt(dict(zip(self._output_paths, outputs, strict=True)))

    def gradients(self, trial: Trial, weights: Arrays) -> Arrays:
        arrays = self.natives(trial.inputs, trial.float64)
        paths = [path for path, array in arrays.items() if is_inexact(array)]
        found = self._whole(self._slopes, trial, arrays, list(map(weights.get, self._output_paths)))
        return dict(zip(paths, map(to_numpy, found), strict=True))

    def _whole(
        self, function: Callable[..., Any], trial: Trial, arrays: dict[Path, Any], *more: Any
    ) -> Any:
        """Compiled in one piece if it can be: op by op, each new shape compiles every op anew."""
        key = (function, trial.other_mode, trial.dropout)
        plain = partial(function, Trial({}, other_mode=trial.other_mode, dropout=trial.dropout))
        if key not in self._compiled:
            # XLA would drop a cast to a narrower type and back.
            self._compiled[key] = _compat.jit_with(plain, xla_allow_excess_precision=False)
        given = [arrays[path] for path in self.inputs]
        try:
            return self._compiled[key](given, *more)
        except _NEEDS_NUMBERS:
            self._compiled[key] = plain
            return plain(given, *more)

    def _outputs(self, trial: Trial, given: Sequence[Any]) -> list[Any]:
        results = self.results(self._apply(dict(zip(self.inputs, given, strict=True)), trial))
        return [results[path] for path in self._output_paths]

    def _slopes(self, trial: Trial, given: list[Any], weights: list[Any]) -> Any:
        def total(floats: list[Any]) -> Any:
            varied = iter(floats)
            arrays = [next(varied) if is_inexact(one) else one for one in given]
            pairs = zip(self._outputs(trial, arrays), weights, strict=True)
            return sum((output * weight).sum() for output, weight in pairs if weight is not None)

        return jax.grad(total)(list(filter(is_inexact, given)))

    def _apply(self, arrays: dict[Path, Any], trial: Trial) -> Any:
        args, kwargs = self.arguments(arrays)
        model, args, kwargs = self._fresh((self.model, args, kwargs), trial)
        return model(*args, **kwargs)

    def _fresh(self, tree: Any, trial: Trial) -> Any:
        """An NNX object holds its mode, and state that a call would change."""
        if not trial.dropout and (equinox := sys.modules.get("equinox")):
            layers = leaves(tree, lambda one: isinstance(one, equinox.Module))
            tree = with_leaves(tree, {p: equinox.nn.inference_mode(m) for p, m in layers.items()})
        nnx = sys.modules.get("flax.nnx")
        found = nnx and leaves(
            tree, lambda one: isinstance(one, _compat.nnx_object() | nnx.Variable)
        )
        if not (nnx and found):
            return tree
        copies = _compat.copy_of_nnx(list(found.values()))
        parts = [part for _, part in nnx.iter_graph(copies) if isinstance(part, nnx.Module)]
        for part, switch in product(parts, ("deterministic", "use_running_average")):
            if trial.other_mode and isinstance(vars(part).get(switch), bool):
                setattr(part, switch, not getattr(part, switch))
                self.changed.add("other_mode")
        for part in () if trial.dropout else parts:
            if hasattr(part, "deterministic"):
                part.deterministic = True
        return with_leaves(tree, dict(zip(found, copies, strict=True)))

    def _interpret(self, arrays: dict[Path, Any], trial: Trial, trace: Trace) -> Any:
        flat = partial(self._outputs, trial)
        if trial.shaken and self._blanks is None:
            self._blanks = self._blank_parameters(flat, arrays)
        shaken = (trial.shaken and self._blanks) or {}
        if shaken:
            self.changed.add("shaken")
        given = [_shaken(arrays[path]) if path in shaken else arrays[path] for path in self.inputs]
        inputs, result = _Evaluation(trace, self, shaken).call(flat, given)
        outputs: dict[Path, Held] = dict(zip(self._output_paths, result, strict=True))
        trace.inputs = {path: held.value for path, held in zip(self.inputs, inputs, strict=True)}
        trace.outputs = {path: held.value for path, held in outputs.items()}
        return self.rebuilt({path: held.array for path, held in outputs.items()})

    def _blank_parameters(
        self, flat: Callable[..., Any], arrays: dict[Path, Any]
    ) -> dict[int | Path, Any]:
        """Each by its id if the model closes over it, and by its path if it is an argument."""
        scout = _Evaluation(Trace(), self, {})
        inputs, _ = scout.call(flat, [arrays[path] for path in self.inputs])
        places: dict[Value, int | Path] = {v: id(array) for v, array in scout.constants.items()}
        for path, held in zip(self.inputs, inputs, strict=True):
            if len(path) >= _PARAMETER_DEPTH:
                places[held.value] = path
        return {
            places[value]: scout.constants.get(value)  # held, so that its id stays its own
            for value in scout.read_by_layers & places.keys()
            if value.is_float and value.shape and is_blank(value.array)
        }


class _Evaluation(Interpreter):
    """Makes the trace's edits, and shakes the closed-over arrays whose ids are in `shaken`."""

    def __init__(self, trace: Trace, subject: Subject, shaken: Container[int | Path]) -> None:
        super().__init__(trace, self._edited)
        self._trace, self._subject, self._shaken = trace, subject, shaken
        self.constants: dict[Value, Any] = {}
        self.read_by_layers: set[Value] = set()

    def constant(self, array: Any, context: Context) -> Held:
        held = super().constant(_shaken(array) if id(array) in self._shaken else array, context)
        if isinstance(array, jax.Array):
            self.constants[held.value] = array
        return held

    def wrote(self, op: Op, unit: EquationGroup, context: Context) -> None:
        scopes = re.findall(r"[\w.]+(?![\w.(])", context.transforms.replace(")", "/"))
        callers = [code for code, _ in unit.origin.callers]
        inside = list(takewhile(lambda code: not is_users(code.co_filename), callers))
        layer = next(filter(None, map(_layer_type, inside)), "")
        if scopes or layer:
            component = Component(layer, path=".".join(scopes), is_users=not layer)
            op.call = Call(component, op.site, {})
        if layer:
            self.read_by_layers.update(op.inputs)

    def _edited(self, op: Op, operands: list[Any], results: list[Any]) -> Sequence[Any]:
        edit = self._trace.replacement_for(op)
        if edit is None:
            return results
        first, *others = results
        return [self._subject.replaced(edit, operands, first).astype(first.dtype), *others]


def _leave_arrays(thing: Any, undo: object) -> object | None:
    return thing if issubclass(type(thing), jax.Array | jax.core.Tracer) else None


def _numbers_of(leaf: Any) -> Any:
    """Under `grad`, the point at which it is taken; under `vmap`, the first example."""
    if not isinstance(leaf, jax.core.Tracer):
        return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
    if (inner := _compat.wrapped_by(leaf)) is None:
        raise UnavailableError("the call is being traced, and so has no numbers")
    whole, axis = _numbers_of(inner), _compat.mapped_axis(leaf)
    return whole if axis is None else whole[(*[slice(None)] * axis, 0)]


def _layer_type(code: CodeType) -> str:
    """The class of the library's layer whose forward pass `code` is, if it is one."""
    owner, _, method = code.co_qualname.rpartition(".")
    folders = PurePath(code.co_filename).parts
    is_keras = method == "call" and "keras" in folders and "layers" in folders
    is_other = method == "__call__" and not _LAYER_LIBRARIES.isdisjoint(folders)
    is_layer = is_keras or (is_other and not {"linen", "nn", "haiku"}.isdisjoint(folders))
    return owner.removeprefix("_").removeprefix("Base") if is_layer else ""


def _shaken(array: Any) -> Any:
    return jax.device_put((to_numpy(array) + shake(array.shape)).astype(array.dtype))
