"""Tells in which mode dropout and batch normalisation run, and which weights were loaded."""

from collections import Counter
from typing import Any

import keras

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.hooks.methods import KerasHooks
from nnvet.adapters.keras.trace.outline import Outline
from nnvet.analysis.lineage import enclosing_calls
from nnvet.hooks.around import Proceed
from nnvet.model.location import Site
from nnvet.model.training_events import LayerRan, ReadOut, WeightsChanged

MOST_READINGS = 4  # of one line; a second and a third show whether it draws for the same input
_DROPOUTS = (keras.layers.Dropout, keras.layers.GaussianDropout, keras.layers.AlphaDropout)


class Modes:
    def __init__(self, hooks: KerasHooks, outline: Outline) -> None:
        self._outline = outline
        self._record = hooks.record
        self._readings: Counter[Site] = Counter()
        self._has_trained = False  # whether a layer has run in training mode since the last metric
        for kind in (*_DROPOUTS, keras.layers.BatchNormalization):
            hooks.around(kind, "call", self._call, may_idle=True)
        hooks.around(keras.metrics.Mean, "update_state", self._average)
        for name in ("set_weights", "load_own_variables"):
            hooks.after(keras.Layer, name, self._loaded)

    def _call(self, proceed: Proceed, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        """Only `call` is given the mode that Keras has worked out from the calls around it."""
        result, outline = proceed(layer, *args, **kwargs), self._outline
        is_dropout, is_training = isinstance(layer, _DROPOUTS), kwargs.get("training") is True
        has_effect = layer.rate if is_dropout else layer.trainable
        if outline.is_resting or not has_effect or _compat.in_symbolic_scope():
            return
        model, call = [None, *enclosing_calls(outline.call)][-1], self._record.call
        if model is None or call is None or (output := outline.theirs(result)) is None:
            return
        # A layer that is given a mode of its own is meant to keep it, as in Monte Carlo dropout.
        is_stock = not model.component.is_users
        if is_training == bool(model.training) or (model.training is None and not is_stock):
            effect = "dropout" if is_dropout else "batch normalisation"
            self._has_trained |= is_training
            self._record.emit(LayerRan(call, output, effect, is_training))

    def _average(self, proceed: Proceed, metric: Any, /, *args: Any, **kwargs: Any) -> None:
        """A metric's own ops are of no interest, so what it takes in counts as read out."""
        self._outline.backend.quietly(proceed, metric, *args, **kwargs)
        if self._has_trained and args and not self._outline.is_fed:
            value = self._outline.theirs(args[0])
            if value and value.op and value.shape:
                self._has_trained = False
                self._readings[value.site] += 1
                if self._readings[value.site] <= MOST_READINGS:
                    self._record.emit(ReadOut(value))

    def _loaded(self, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        weights = map(self._outline.theirs, _compat.arrays_of(layer.weights))
        self._record.emit(WeightsChanged(list(filter(None, weights)), "set"))
