"""Sees what each loss is given."""

from typing import Any

import keras
import numpy as np

from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.hooks.methods import CHECK, KerasHooks
from nnvet.adapters.keras.trace.backends import BACKEND
from nnvet.adapters.keras.trace.outline import Outline, is_array
from nnvet.adapters.keras.trace.vocabulary import loss_meaning
from nnvet.adapters.threads import BUILDS, TRAINS
from nnvet.hooks.around import Proceed
from nnvet.model.contents import Contents
from nnvet.model.graph import Op
from nnvet.model.keras_events import LossCalled, OwnLossCalled
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site
from nnvet.source.frames import constructor_site, current_site
from nnvet.source.standins import call_from

_CROSS_ENTROPIES = (
    "binary_crossentropy",
    "categorical_crossentropy",
    "sparse_categorical_crossentropy",
)
# With these, what can go wrong is the data's scale: their ops take the line that handed it over.
_SCALE_BOUND = ("mse", "l1", "huber")
MOST_PLACES = 1000
MOST_LABELS = 10_000_000


class Losses:
    def __init__(self, hooks: KerasHooks, outline: Outline) -> None:
        self._outline = outline
        self._record = hooks.record
        self._inside_stock = False
        self._caller = NOWHERE  # of the latest compiled loss: `fit`, `evaluate` or a custom step
        self._told: set[tuple[Site, Site, bool]] = set()
        self._labels: Contents | None = None  # all that the `fit` in progress will use
        hooks.around(keras.Model, "fit", self._fit, TRAINS)
        hooks.after(keras.Loss, "__init__", self._made, BUILDS)
        hooks.around(keras.Loss, "__call__", self._call, may_idle=True)
        with hooks.record.shield(f"{CHECK}-losses"):
            hooks.around(_compat.CompileLoss, "__call__", self._call_compiled, may_idle=True)
            for name in _CROSS_ENTROPIES:
                hooks.around(_compat.nn_ops(), name, self._call_function, may_idle=True)

    def _fit(self, proceed: Proceed, model: Any, /, *args: Any, **kwargs: Any) -> None:
        labels: Any = args[1] if len(args) > 1 else kwargs.get("y")
        outer = self._labels
        is_plain = isinstance(labels, np.ndarray) and labels.dtype.kind in "iuf"
        # A step of the user's own may change the labels, and a weight of 0 may excuse one.
        is_stock = all(
            getattr(type(model), name) is getattr(keras.Model, name)
            for name in ("train_step", "compute_loss")
        )
        is_known = is_plain and is_stock and kwargs.get("sample_weight") is None
        is_small = is_plain and labels.size <= MOST_LABELS
        self._labels = Contents(lambda: labels) if is_known and is_small else None
        try:
            proceed(model, *args, **kwargs)
        finally:
            self._labels = outer

    def _made(self, loss: Any, *args: Any, **kwargs: Any) -> None:
        self._outline.note_of(loss, constructor_site(loss))

    def _built(self, loss: Any) -> Site:
        note = self._outline.notes.get(loss)
        return note.component.built if note else NOWHERE

    def _call_compiled(self, proceed: Proceed, loss: Any, /, *args: Any, **kwargs: Any) -> None:
        """A loss given by name is made only now, and so takes the line of `compile` too."""
        if self._outline.is_resting:
            return
        self._outline.note_batch(args[:1])
        self._caller = current_site()
        call_from(self._built(loss), proceed, loss, *args, **kwargs)

    def _call(
        self, proceed: Proceed, loss: Any, /, y_true: Any, y_pred: Any, *args: Any, **kwargs: Any
    ) -> None:
        if self._outline.is_resting:
            return
        function, site = getattr(loss, "fn", None), current_site()
        is_stock = getattr(function, "__module__", "").startswith("keras.")
        place = NOWHERE if site.direct else self._built(loss)
        name = getattr(function, "__name__", "loss") if is_stock else "custom"
        op = self._op(name, y_true, y_pred, _compat.loss_settings(loss), place, self._built(loss))
        if op and place.frames and op.name in _SCALE_BOUND:
            place = self._caller if self._caller.frames else place
        self._run(op, is_stock, place, proceed, loss, y_true, y_pred, *args, **kwargs)

    def _call_function(
        self, proceed: Proceed, /, target: Any, output: Any, *args: Any, **kwargs: Any
    ) -> None:
        if self._inside_stock or self._outline.is_resting:
            return
        settings = dict(zip(("from_logits", "axis"), args, strict=False)) | kwargs
        op = self._op(proceed.original.__name__, target, output, settings, NOWHERE, current_site())
        self._run(op, True, NOWHERE, proceed, target, output, *args, **kwargs)

    def _run(
        self, op: Op | None, is_stock: bool, place: Site, /, *call: Any, **kwargs: Any
    ) -> None:
        outer, self._inside_stock = self._inside_stock, is_stock
        try:
            call_from(place, *call, **kwargs)
        except Exception as error:
            if is_stock:
                self._outline.failed(error, op)
            raise
        finally:
            self._inside_stock = outer
        key = op and (op.site, op.inputs[0].site, _compat.in_symbolic_scope())
        if op and key and key not in self._told and len(self._told) < MOST_PLACES:
            self._told.add(key)
            event = LossCalled if is_stock else OwnLossCalled
            self._record.emit(event(op, recovers_logits=BACKEND == "tensorflow"))

    def _op(
        self, function: str, target: Any, output: Any, settings: Any, place: Site, built: Site
    ) -> Op | None:
        if is_array(target) and is_array(output):
            site = current_site()
            data = Site(site.frames[-1:]) if place.frames else site
            inputs = (
                self._outline.value_of(output, site),
                self._outline.value_of(target, data),
            )
            logits, axis = settings.get("from_logits", False), settings.get("axis", -1)
            name, args = loss_meaning(function, logits, axis)
            args |= {"prediction": inputs[0], "target": inputs[1], "built": built}
            args["ignore_index"] = settings.get("ignore_class")
            args["labels"] = self._labels if place.frames else None
            return Op(name, Kind.LOSS, inputs, place if place.frames else site, args=args)
        return None
