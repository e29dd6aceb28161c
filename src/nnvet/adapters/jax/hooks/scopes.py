"""Carries lineage into and out of the functions that loops, branches and checkpoints trace."""

import functools
from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_letters
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.recorder import CHECK, Recorder
from nnvet.adapters.jax.trace.values import Scope, Traced, is_array
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function, Patches
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.source.arguments import bind
from nnvet.source.frames import current_site

# For each loop: the argument that it carries, and the one that it takes rows of.
_LOOPS = {
    "scan": ("init", "xs"),
    "map": ("", "xs"),
    "while_loop": ("init_val", ""),
    "fori_loop": ("init_val", ""),
}


class Scopes:
    def __init__(self, recorder: Recorder) -> None:
        self.after_scope: list[Callable[[Scope], None]] = []
        self._recorder = recorder
        self._values = recorder.values

    def watch(self, patches: Patches) -> None:
        hook = self._recorder.hook
        _compat.hook(patches, "end trace", hook(self._end, self._recorder.listens))
        _compat.note_outer_traces(patches)
        if _compat.can_hook("rename variables"):
            _compat.hook(patches, "rename variables", hook(self._rename, self._recorder.listens))
        _compat.hook(patches, "size vmap", hook(self._size, lambda: self._recorder.is_on))
        for name in _LOOPS:
            patches.wrap(jax.lax, name, hook(partial(self._loop, name)))
        for name, skipped in (("cond", 3), ("switch", 2)):
            patches.wrap(jax.lax, name, hook(partial(self._branch, name, skipped)))
        for name in ("checkpoint", "remat"):
            patches.wrap(jax, name, self._recorder.hooks.around(CHECK, self._checkpoint))

    def link(self, results: Sequence[Any], inner: Sequence[Traced | None]) -> None:
        """Give each of `results` the Value that the traced function returned for it."""
        for array, value in zip(results, inner, strict=False):
            if value is None or not is_array(array):
                continue
            if array.shape[1:] == value.shape != array.shape:
                stacked = self._values.derive("scan", Kind.STACK, value, array, axis=0)
                self._values.assign(array, stacked)
            elif array.shape == value.shape:
                self._values.assign(array, value)

    def _end(
        self, proceed: Proceed, frame: Any, trace: Any, results: Any, *rest: Any, **kwargs: Any
    ) -> None:
        scopes = self._values.scopes
        if scopes and scopes[-1].is_around(trace):
            scopes[-1].results.append([self._values.maybe(one) for one in results])

    def _rename(self, proceed: Proceed, old: Any, /, *args: Any) -> None:
        new, _ = proceed(old, *args)
        if scopes := self._values.scopes:
            names = (
                [*code.invars, *(var for eqn in code.eqns for var in eqn.outvars)]
                for code in (old, new)
            )
            pairs = zip(*names, strict=True)
            scopes[-1].renamed = {one: now for one, now in pairs if type(now) is type(one)}

    def _run(self, name: str, run: Function, whole: Any, sliced: Any = None) -> None:
        """The traced function gets `whole` as it is, and `sliced` row by row."""
        whole, sliced = jax.tree.leaves(whole), jax.tree.leaves(sliced)
        scope = Scope([*whole, *sliced], sliced=len(sliced), is_loop=name in _LOOPS)
        try:
            result = self._values.inside(scope, run)
        except Exception as error:
            self._recorder.refused(error, partial(self._mismatch, name, scope))
            raise
        self._finish(name, scope, jax.tree.leaves(result))

    def _finish(self, name: str, scope: Scope, results: list[Any]) -> None:
        traced = next((one for one in reversed(scope.results) if len(one) >= len(results)), None)
        if traced is None:  # JAX had traced this function before
            op = self._recorder.describe(name, (name, Kind.OPAQUE), None, scope.leaves, {})
            self._recorder.add(op, results)
            return
        # `fori_loop` carries its counter and its bound ahead of the script's values.
        counters = len(traced) - len(results)
        scope.results = [traced[counters:]]
        self.link(results, scope.results[0])
        for listener in self.after_scope:
            listener(scope)

    def _mismatch(self, name: str, scope: Scope) -> Op | None:
        """Two values that a loop or its branches must keep alike, and did not."""
        if not scope.results:
            rows = scope.leaves[len(whole_of(scope)) :]
            return self._lengths(name, rows, [0] * len(rows))
        first = map(self._values.maybe, whole_of(scope)) if scope.is_loop else scope.results[0]
        last = scope.results[-1]
        if name == "fori_loop":
            last = last[-len(scope.leaves) :]
        for one, other in zip(first, last, strict=False):
            if one and other and (one.shape, one.dtype) != (other.shape, other.dtype):
                return Op(name, Kind.STACK, (one, other), current_site(), args={"axis": 0})
        return None

    def _lengths(self, name: str, arrays: Sequence[Any], axes: Sequence[Any]) -> Op | None:
        """The op whose mapped axes differ, as an einsum in which only they share a letter."""
        pairs: list[tuple[Value, int]] = [
            (self._values.of(array), axis % array.ndim)
            for array, axis in zip(arrays, axes, strict=True)
            if is_array(array) and isinstance(axis, int) and array.ndim
        ]
        by_size = {value.shape[axis]: (value, axis) for value, axis in reversed(pairs)}
        if len(by_size) < 2:
            return None
        pairs = [pair for pair in pairs if pair in by_size.values()]
        letters = iter(ascii_letters[1:])
        terms = (
            "".join("a" if place == axis else next(letters) for place in range(len(value.shape)))
            for value, axis in pairs
        )
        inputs = tuple(value for value, _ in pairs)
        args = {"equation": ",".join(terms) + "->a"}
        return Op(name, Kind.EINSUM, inputs, current_site(), args=args)

    def _size(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        try:
            proceed(*args, **kwargs)
        except ValueError as error:
            self._recorder.refused(error, partial(self._lengths, "vmap", *args[2:4]))
            raise

    def _loop(self, name: str, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        given = bind(proceed.original, args, kwargs)
        self._run(name, partial(proceed, *args, **kwargs), *map(given.get, _LOOPS[name]))

    def _branch(
        self, name: str, skipped: int, proceed: Proceed, /, *args: Any, **kwargs: Any
    ) -> None:
        self._run(name, partial(proceed, *args, **kwargs), (args[skipped:], kwargs.get("operand")))

    def _checkpoint(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        saved = proceed(*args, **kwargs)
        proceed.result = functools.wraps(saved)(self._recorder.hook(self._checkpointed)(saved))

    def _checkpointed(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        self._run("checkpoint", partial(proceed, *args, **kwargs), (args, kwargs))


def whole_of(scope: Scope) -> Sequence[Any]:
    return scope.leaves[: len(scope.leaves) - scope.sliced]
