"""Follows symbolic tensors: through `keras.ops`, and through the trial runs that infer shapes."""

from typing import Any

import keras

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.hooks.methods import CHECK, KerasHooks
from nnvet.adapters.keras.trace.outline import Outline, arrays_in
from nnvet.adapters.threads import BUILDS
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Setting
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.source.frames import current_site
from nnvet.source.standins import call_from


class Symbolic:
    def __init__(self, hooks: KerasHooks, outline: Outline) -> None:
        self._outline = outline
        self._record = hooks.record
        self._hooks = hooks
        hooks.around(keras.Operation, "symbolic_call", self._symbolic_call, BUILDS)
        hooks.around(keras.Operation, "__call__", self._call_in_graph, may_idle=True)
        with hooks.record.shield(f"{CHECK}-{_compat.TRIAL_RUN}"):
            hooks.around(_compat.backend(), _compat.TRIAL_RUN, self._trial_run)

    def _symbolic_call(
        self, proceed: Proceed, operation: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        outline = self._outline
        if isinstance(operation, keras.Layer) or outline.inside_stock:
            return
        # The user's line calls `keras.ops`, or an operator, and so the op itself.
        site = Site(current_site().frames, direct=True)
        outline.note_of(operation, site)
        op = outline.op_of(operation, outline.values_in((args, kwargs), site), site)
        try:
            result = proceed(operation, *args, **kwargs)
        except Exception as error:
            outline.failed(error, op)
            raise
        outline.add(op, arrays_in(result))

    def _call_in_graph(
        self, proceed: Proceed, operation: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        """A functional model runs an operation long after the line that wrote it."""
        outline = self._outline
        note = None if isinstance(operation, keras.Layer) else outline.notes.get(operation)
        if note is None or outline.is_resting:
            return
        site = note.component.built
        result = call_from(site, proceed, operation, *args, **kwargs)
        if not any(map(outline.known, tensors := arrays_in(result))):
            inputs = outline.values_in((args, kwargs), site)
            outline.add(outline.op_of(operation, inputs, site), tensors)

    def _trial_run(self, proceed: Proceed, function: Any, /, *args: Any, **kwargs: Any) -> None:
        """Keras swaps symbolic tensors for the back end's, and the results back again."""
        outline, site = self._outline, current_site()
        if outline.inside_stock and not self._record.tells_calls:
            return
        made: list[Value] = []

        def linked(trial_run: Proceed, /, *trial_args: Any, **trial_kwargs: Any) -> None:
            given, trial = map(_leaves, ((args, kwargs), (trial_args, trial_kwargs)))
            for symbol, tensor in zip(given, trial, strict=False):
                if isinstance(symbol, keras.KerasTensor):
                    outline.stand_for(tensor, outline.value_of(symbol, site))
            result = trial_run(*trial_args, **trial_kwargs)
            made[:] = [outline.value_of(tensor, site) for tensor in _leaves(result)]

        # A layer's trial repeats the call that it is a part of, and so has no place in a trace.
        with Setting(self._record, "is_trial_run", self._record.is_trial_run or bool(outline.call)):
            result = proceed(self._hooks.maker(linked)(function), *args, **kwargs)
        for symbol, value in zip(_leaves(result), made, strict=False):
            if value.op:
                copy = Op("clone", Kind.COPY, (value,), value.site, call=value.op.call)
                outline.add(copy, [symbol])


def _leaves(thing: Any) -> list[Any]:
    """In an order that does not depend on that of a dict's keys."""
    return arrays_in(keras.tree.flatten(thing))
