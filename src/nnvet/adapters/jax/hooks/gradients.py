"""Sees `grad`: which values are parameters, which is the loss, and which are their gradients."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.arrays import key_of
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.values import Pass, Traced, is_array
from nnvet.adapters.threads import TRAINS
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Function, Patches
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.source.frames import current_site

CHECK = "jax-gradients"
MOST_LOSSES = 1000  # a script has a few; an eager loop would add one at every step
_CONTAINER = re.compile(r"^(params|states\.\d+)(\.|$)")  # that Linen and NNX put around a model


class Gradients:
    def __init__(self, recorder: Recorder) -> None:
        # Told of a `grad` that ran at once: the loss, the weights, the gradients and their record.
        self.after_eager: list[Callable[[Any, list[Any], list[Any], Pass | None], None]] = []
        self.losses: set[Span | None] = set()  # where each loss was made
        self._recorder = recorder
        self._values = recorder.values

    def watch(self, patches: Patches) -> None:
        recorder = self._recorder

        def is_heard() -> bool:
            return recorder.threads.claims(TRAINS) and recorder.is_outside_op()

        _compat.hook(patches, "differentiate", recorder.hook(self._vjp, is_heard, CHECK))

    def _vjp(self, proceed: Proceed, function: Function, /, *primals: Any, **options: Any) -> None:
        recorder, values, caller = self._recorder, self._values, _compat.differentiator()
        if _compat.is_called_by_vjp(caller):
            return  # the script gets that pullback, and may take it apart as a tree
        is_outermost = _compat.is_called_by_grad(caller) and not values.gradient_depth
        if is_outermost and recorder.is_listening:
            self._mark_parameters(primals)
        values.gradient_depth += 1
        try:
            result, pullback, *aux = proceed(function, *primals, **options)
        finally:
            values.gradient_depth -= 1
        pull = partial(self._pull, result, primals, is_outermost)
        watched = recorder.hook(pull, lambda: recorder.is_on, CHECK)
        proceed.result = result, (heard := watched(pullback)), *aux
        if hasattr(pullback, "with_logs"):  # which `grad` calls in its place, if it is asked to
            vars(heard)["with_logs"] = pullback.with_logs

    def _mark_parameters(self, primals: Sequence[Any]) -> None:
        self._values.followed.clear()
        for path, array in jax.tree_util.tree_leaves_with_path(primals):
            if value := self._values.maybe(array):
                value.tracks_gradient = True
                # What a compiled function has just computed is data, as in guidance by a gradient.
                if not (isinstance(array, jax.core.Tracer) and self._is_computed_here(value)):
                    value.role = Role.PARAMETER
                name = _name(path[1:], value.name)
                if value.owner is None:
                    value.name = name
                elif not value.owner.path:
                    value.owner.path = _CONTAINER.sub("", name.rpartition(f".{value.name}")[0])

    def _is_computed_here(self, value: Traced) -> bool:
        given = (one for scope in self._values.scopes for one in scope.inputs.values())
        return value.op is not None and value.op.name != "vmap" and value not in given

    def _pull(
        self, result: Any, primals: Any, is_outermost: bool, proceed: Proceed, seed: Any
    ) -> None:
        recorder, scopes = self._recorder, self._values.scopes
        gradients = recorder.with_busy(True, partial(proceed, seed))
        recorder.record.passed(CHECK)
        weights, leaves = jax.tree.leaves(primals), jax.tree.leaves(gradients)
        traced = self._record(result, weights, leaves) if recorder.is_listening else None
        if is_outermost and traced and len(self.losses) < MOST_LOSSES:
            _mark_loss(traced.loss)
            self.losses.add(traced.loss.site.span)
        if is_outermost and scopes:
            scopes[0].differentiates = True
            scopes[0].passes += filter(None, [traced])
        elif is_outermost and _compat.is_untransformed():
            for listener in self.after_eager:
                listener(result, weights, leaves, traced)

    def _record(self, result: Any, weights: list[Any], gradients: list[Any]) -> Pass | None:
        values, site = self._values, current_site()
        loss = values.maybe(result)
        if loss is None:
            return None
        found: dict[Traced, Traced | None] = {}
        for weight, gradient in zip(weights, gradients, strict=True):
            parameter = values.maybe(weight)
            if parameter and parameter.is_float and is_array(gradient):
                value = self._gradient(parameter, loss, gradient, site)
                is_zero = _compat.is_known_zero(gradient)
                found[parameter] = found.get(parameter) or (None if is_zero else value)
        return Pass(loss, site, found, values.followed.isdisjoint(found))

    def _gradient(self, parameter: Traced, loss: Traced, array: Any, site: Site) -> Traced:
        record = self._recorder.record
        op = record.add(Op("grad", Kind.GRADIENT, (parameter, loss), site, call=record.call))
        value = self._values.new(array, op)
        # A gradient under another `grad`, such as a force, is a part of the model.
        value.from_gradient, value.from_loss = not self._values.gradient_depth, False
        self._values.assign(array, value)
        return value


def _mark_loss(loss: Traced) -> None:
    """A step that scales its loss, for float16 or to accumulate, returns the unscaled one."""
    live: list[Value] = [loss]
    while len(live) == 1 and isinstance(value := live[0], Traced):
        value.from_loss, value.from_gradient = True, False  # earlier gradients made its weights
        factors = value.op.inputs if value.op and value.op.name in ("mul", "div") else ()
        live = [one for one in factors if one.tracks_gradient]


def _name(path: Any, as_argument: str) -> str:
    """`encoder.w`, or where the path has only numbers, `params[0][1]`."""
    words = ".".join(str(key_of(entry)) for entry in path)
    if any(letter.isalpha() for letter in words):
        return words
    return as_argument or jax.tree_util.keystr(path)
