"""Runs a JAX function for the equivariance test."""

import re
import sys
from collections.abc import Callable, Container, Sequence
from functools import partial
from itertools import product, takewhile
from pathlib import PurePath
from types import CodeType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nnvet.adapters.jax.replay.interpreter import Context, Held, Interpreter
from nnvet.adapters.jax.trace.arrays import is_inexact, is_key, to_numpy
from nnvet.adapters.jax.trace.equation_groups import EquationGroup
from nnvet.analysis.trees import Array, Arrays, Path, with_leaves
from nnvet.engine.subject import Setting, Subject, Trace, UnavailableError, is_blank, shake
from nnvet.model.graph import Call, Component, Op, Value
from nnvet.source.frames import is_users

_LAYER_LIBRARIES = {"flax", "equinox", "haiku"}
_PARAMETER_DEPTH = 3  # an argument, a layer, a name; data lies less deep in the arguments
_NEEDS_NUMBERS = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


class JaxSubject(Subject):
    packages = ("jax", "jaxlib", "flax", "equinox")

    def __init__(self, model: Callable[..., Any], args: tuple[Any, ...]) -> None:
        super().__init__(model, args)
        self._blanks: dict[int | Path, Any] | None = None
        self._compiled: dict[object, Callable[..., Any]] = {}
        self._has_run = False

    @staticmethod
    def is_array(thing: object) -> bool:
        return isinstance(thing, jax.Array | np.ndarray) and not is_key(thing)

    def to_numpy(self, array: Any) -> Array:
        return to_numpy(array)

    def from_numpy(self, array: Array, like: Any, float64: bool = False) -> Any:
        is_wide = float64 and jax.enable_x64.value and jnp.issubdtype(like.dtype, jnp.floating)
        return jax.device_put(array.astype(np.float64 if is_wide else like.dtype))

    def call(self, inputs: Arrays, setting: Setting, trace: Trace | None) -> Any:
        if setting.gpu:
            raise UnavailableError("nnvet cannot move a JAX function to another device")
        with _precision(setting):
            arrays = self.natives(inputs, setting.float64)
            if trace is not None or setting.shaken:
                return self._interpret(arrays, setting, trace or Trace({}))
            if not self._has_run:  # a first call may make weights, which must not be tracers
                self._has_run = True
                return self._apply(arrays, setting)
            outputs = self._whole(self._outputs, setting, arrays)
        floats = filter(is_inexact, outputs)
        if setting.float64 and any(array.dtype.itemsize < 8 for array in floats):
            raise UnavailableError("the model fixes its dtype")
        return self.rebuilt(dict(zip(self.outputs, outputs, strict=True)))

    def gradients(self, inputs: Arrays, weights: Arrays, setting: Setting) -> Arrays:
        with _precision(setting):
            arrays = self.natives(inputs, setting.float64)
            paths = [path for path, array in arrays.items() if is_inexact(array)]
            found = self._whole(self._slopes, setting, arrays, list(map(weights.get, self.outputs)))
        return dict(zip(paths, map(to_numpy, found), strict=True))

    def _whole(
        self, function: Callable[..., Any], setting: Setting, arrays: dict[Path, Any], *more: Any
    ) -> Any:
        """Compiled in one piece if it can be: op by op, each new shape compiles every op anew."""
        key, plain = (function, setting.other_mode, setting.dropout), partial(function, setting)
        if key not in self._compiled:
            # XLA would drop a cast to a narrower type and back.
            options = {"xla_allow_excess_precision": False}
            self._compiled[key] = jax.jit(plain, compiler_options=options)
        given = [arrays[path] for path in self.inputs]
        try:
            return self._compiled[key](given, *more)
        except _NEEDS_NUMBERS:
            self._compiled[key] = plain
            return plain(given, *more)

    def _outputs(self, setting: Setting, given: Sequence[Any]) -> list[Any]:
        results = self.results(self._apply(dict(zip(self.inputs, given, strict=True)), setting))
        return [results[path] for path in self.outputs]

    def _slopes(self, setting: Setting, given: list[Any], weights: list[Any]) -> Any:
        def total(floats: list[Any]) -> Any:
            varied = iter(floats)
            arrays = [next(varied) if is_inexact(one) else one for one in given]
            pairs = zip(self._outputs(setting, arrays), weights, strict=True)
            return sum((output * weight).sum() for output, weight in pairs if weight is not None)

        return jax.grad(total)(list(filter(is_inexact, given)))

    def _apply(self, arrays: dict[Path, Any], setting: Setting) -> Any:
        return self._fresh(setting)(*with_leaves(self.args, arrays))

    def _fresh(self, setting: Setting) -> Any:
        """An NNX module holds its mode, and state that a call would change."""
        nnx = sys.modules.get("flax.nnx")
        if nnx is None or not isinstance(self.model, nnx.Module):
            return self.model
        model = nnx.merge(*nnx.split(self.model), copy=True)
        parts = [part for _, part in nnx.iter_graph(model) if isinstance(part, nnx.Module)]
        for part, switch in product(parts, ("deterministic", "use_running_average")):
            if setting.other_mode and isinstance(vars(part).get(switch), bool):
                setattr(part, switch, not getattr(part, switch))
                self.changed.add("other_mode")
        if not setting.dropout:
            model.set_attributes(deterministic=True, raise_if_not_found=False)
        return model

    def _interpret(self, arrays: dict[Path, Any], setting: Setting, trace: Trace) -> Any:
        flat = partial(self._outputs, setting)
        if setting.shaken and self._blanks is None:
            self._blanks = self._blank_parameters(flat, arrays)
        shaken = (setting.shaken and self._blanks) or {}
        if shaken:
            self.changed.add("shaken")
        given = [_shaken(arrays[path]) if path in shaken else arrays[path] for path in self.inputs]
        inputs, result = _Evaluation(trace, self, shaken).call(flat, given)
        outputs: dict[Path, Held] = dict(zip(self.outputs, result, strict=True))
        trace.inputs = {path: held.value for path, held in zip(self.inputs, inputs, strict=True)}
        trace.outputs = {path: held.value for path, held in outputs.items()}
        return self.rebuilt({path: held.array for path, held in outputs.items()})

    def _blank_parameters(
        self, flat: Callable[..., Any], arrays: dict[Path, Any]
    ) -> dict[int | Path, Any]:
        """Each by its id if the model closes over it, and by its path if it is an argument."""
        scout = _Evaluation(Trace({}), self, {})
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
        edit = self._trace.edit_for(op)
        if edit is None:
            return results
        first, *others = results
        return [edit.apply(operands, first, self._subject).astype(first.dtype), *others]


def _precision(setting: Setting) -> Any:
    return jax.enable_x64(setting.float64 or jax.enable_x64.value)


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
