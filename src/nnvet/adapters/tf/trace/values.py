"""Which Value each tensor and variable is."""

import ast
import math
import weakref
from collections import deque
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from nnvet.adapters.tf import _compat
from nnvet.model.contents import Contents
from nnvet.model.graph import UNKNOWN, Role, Value
from nnvet.model.location import Site
from nnvet.source.text import nodes_around

# Tensors never change, so keeping a step's numbers means only holding on to them.
MOST_HELD_ELEMENTS = 64_000_000
_BOOKKEEPING = 1000  # what the smallest tensor counts as
_NUMERIC = ("float", "bfloat", "int", "uint", "bool", "complex")


class Values:
    def __init__(self) -> None:
        # By `id`. A tensor that stands for a Python number has that number instead of a Value.
        self._known: dict[int, tuple[weakref.ref[Any], Any]] = {}
        self._variables: weakref.WeakValueDictionary[Value, Any] = weakref.WeakValueDictionary()
        self._held: deque[tuple[Value, int]] = deque()
        self._held_elements = 0

    def bind(self, tensor: Any, meaning: Any) -> None:
        known, key = self._known, id(tensor)
        known[key] = (weakref.ref(tensor, lambda _: known.pop(key, None)), meaning)

    def known(self, thing: Any) -> Any:
        entry = self._known.get(id(thing))
        return entry and entry[1]

    def new(self, tensor: Any, site: Site, role: Role = Role.COMPUTED) -> Value:
        value = Value(_shape_of(tensor), tensor.dtype.name, site=site, role=role)
        if not isinstance(tensor, np.ndarray):
            self.bind(tensor, value)
        return self.with_contents(value, tensor)

    def of_tensor(self, tensor: Any, site: Site) -> Value:
        value = self.known(tensor)
        if isinstance(value, Value):
            return self.with_contents(value, tensor)
        return self.new(tensor, site, Role.INPUT)

    def of_variable(self, variable: Any, site: Site) -> Value:
        handle = _compat.handle_of(variable)
        key = variable if handle is None else handle
        value: Value | None = self.known(key)
        if value is None:
            value = Value(
                _shape_of(variable),
                variable.dtype.name,
                tracks_gradient=variable.trainable,
                site=site,
                role=Role.PARAMETER if variable.trainable else Role.BUFFER,
                name=_name_of(variable, site),
            )
            self.bind(key, value)
            self._variables[value] = variable
        return value

    def variable(self, value: Value) -> Any:
        return self._variables.get(value)

    def fill_unset(self) -> None:
        """A variable that was made in a trace that failed never gets its first value."""
        for variable in list(self._variables.values()):
            handle = _compat.handle_of(variable)
            if isinstance(handle, _compat.EagerTensor) and not variable.is_initialized():
                variable.assign(tf.ones(variable.shape, variable.dtype))

    def with_contents(self, value: Value, source: Any) -> Value:
        if value.contents or not value.dtype.startswith(_NUMERIC):
            return value
        size = _BOOKKEEPING
        if value.role in (Role.PARAMETER, Role.BUFFER):
            # To hold what a variable reads as would make its next update copy it.
            source = self.variable(value)
        elif isinstance(source, _compat.EagerTensor | np.ndarray):
            size += math.prod(value.shape)
        else:
            return value
        value.contents = None if source is None else Contents(partial(elements, source))
        self._held.append((value, size))
        self._held_elements += size
        self.let_go(MOST_HELD_ELEMENTS)
        return value

    def refresh(self, value: Value, number: Any) -> None:
        """A scalar is often read after the numbers of its step were dropped."""
        self.with_contents(value, np.asarray(number))

    def let_go(self, most_elements: int = 0) -> None:
        """Drop the oldest contents."""
        while self._held_elements > most_elements:
            value, size = self._held.popleft()
            value.contents = None
            self._held_elements -= size


def _name_of(variable: Any, site: Site) -> str:
    """One that was given no name goes by what the script assigns it to."""
    name: str = variable.name.removesuffix(":0").rpartition("/")[2]
    if name == "Variable" and site.direct and site.span:
        match nodes_around(site.span):
            case [ast.Call(), ast.Assign(targets=[target]), *_]:
                return ast.unparse(target).removeprefix("self.")
    return name


def _shape_of(tensor: Any) -> tuple[int, ...]:
    return tuple([UNKNOWN if size is None else size for size in tensor.shape or ()])


def elements(source: Any) -> NDArray[Any]:
    with _compat.untaped():
        array = np.asarray(_compat.elements_of(tf.convert_to_tensor(source)))
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
