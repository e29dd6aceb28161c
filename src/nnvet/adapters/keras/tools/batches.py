"""Tells the inputs from the targets in the steps of `fit`, `evaluate` and `predict`."""

import inspect
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import keras

from nnvet.adapters.batches import CHECK, Fed, Loss, Tap, arrays_in
from nnvet.adapters.calls import ModelCall
from nnvet.adapters.keras import _compat
from nnvet.adapters.keras.trace.vocabulary import loss_meaning
from nnvet.analysis.trees import Path, parts
from nnvet.hooks.around import Proceed, after
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function, Patches, Setting
from nnvet.model.location import NOWHERE, Site
from nnvet.source.frames import current_site

_TRAINING = ("fit", "train_on_batch")
_OTHERS = ("evaluate", "predict", "test_on_batch", "predict_on_batch")
_PARTS = ("x", "y", "sample_weight")


@dataclass
class _Loop:
    model: Any
    training: bool
    data: Any = None  # of the coming step, for a back end that does not compile it


def listen(tap: Tap, patches: Patches) -> None:
    loops = _Loops()
    trainer = next(base for base in keras.Model.__mro__ if "fit" in vars(base))
    hooks = [(trainer, name, loops.run) for name in (*_TRAINING, *_OTHERS)]
    # Keras does not compile a loaded model whose `compile` is other than that of this base.
    base = next(base for base in trainer.__mro__ if "compile" in vars(base))
    hooks += [(base, "compile", after(loops.compiled))]
    for owner, name, hook in hooks:
        patches.wrap(owner, name, tap.calls.hooks.around(CHECK, hook, tap.calls.is_here))
    if keras.backend.backend() != "tensorflow":  # whose iterator must stay its own
        _compat.wrap_epochs(patches, loops.drawing)
    tap.fed = loops.fed


class _Loops:
    def __init__(self) -> None:
        self._loop: _Loop | None = None  # the innermost in progress
        self._compiles: IdentityMap[Any, Site] = IdentityMap()

    def compiled(self, model: Any, /, *args: Any, **kwargs: Any) -> None:
        self._compiles[model] = current_site()

    def run(self, proceed: Proceed, model: Any, /, *args: Any, **kwargs: Any) -> None:
        name = proceed.original.__name__
        loop = _Loop(model, name in _TRAINING)
        if name.endswith("_on_batch"):
            given = inspect.signature(proceed.original).bind(model, *args, **kwargs).arguments
            loop.data = tuple(map(given.get, _PARTS))
        with Setting(self, "_loop", loop):
            proceed(model, *args, **kwargs)

    def drawing(self, steps: Function) -> Function:
        return lambda epoch: ((*at, map(self._drawn, batches)) for *at, batches in steps(epoch))

    def _drawn(self, batch: Any) -> Any:
        if self._loop:
            self._loop.data = batch
        return batch

    def fed(self, call: ModelCall) -> Fed | None:
        if (loop := self._loop) is None:
            return None
        fed = Fed(loop.model, loop.training, {})
        data, loop.data = loop.data, None
        places: list[Path | None] = [(0,), None]
        if call.sort == "compiled":
            is_stacked = keras.backend.backend() == "jax" and loop.model.steps_per_execution > 1
            data, last = None if is_stacked else call.args[-1], len(call.args) - 1
            places = [(last, 0), (last, 1)] if isinstance(data, tuple | list) else [(last,), None]
        with suppress(ValueError):  # a step of the user's own may take anything
            x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
            fed.inputs = {path: one.copy() for path, one in arrays_in(x, places[0] or ()).items()}
            for path, target in arrays_in(y).items():
                loss = self._loss(loop.model, path, target.copy())
                loss.weights = next(iter(arrays_in(weights).values()), None)
                loss.path = places[1] and (*places[1], *path)
                fed.losses.append(loss)
        return fed

    def _loss(self, model: Any, path: Path, target: Any) -> Loss:
        loss = getattr(model, "loss", None)
        for key in path:
            loss = dict(parts(loss)).get(key, loss)
        with suppress(ValueError):
            loss = keras.losses.get(loss) if isinstance(loss, str) else loss
        function, settings = getattr(loss, "fn", loss), _compat.loss_settings(loss)
        is_stock = getattr(function, "__module__", "").startswith("keras.")
        name = getattr(function, "__name__", "custom") if is_stock else "custom"
        kind, meaning = loss_meaning(name, settings.get("from_logits", False), -1)
        return Loss(
            kind,
            self._compiles.get(model, NOWHERE),
            target,
            expects=meaning.get("expects", ""),
            ignored=settings.get("ignore_class"),
            reduction="sum" if getattr(loss, "reduction", "") == "sum" else "mean",
            is_masked=not is_stock or _masks_itself(model),
        )


def _masks_itself(model: Any) -> bool:
    """A mask reaches the loss through the layers, and a step of the user's own may make one."""
    layers = _compat.parts_of(model)
    has_mask = any(
        getattr(one, "mask_zero", isinstance(one, keras.layers.Masking)) for one in layers
    )
    steps = (getattr(type(model), name) for name in ("train_step", "compute_loss"))
    return has_mask or not all(step.__module__.startswith("keras.") for step in steps)
