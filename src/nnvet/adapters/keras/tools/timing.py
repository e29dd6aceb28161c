"""Times what Keras adds to its back end's step, for `nnvet profile`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import keras

from nnvet.adapters.keras import _compat
from nnvet.adapters.stopwatch import Stopwatch
from nnvet.hooks.patches import Function, Patches
from nnvet.model.profile import Loader, Part
from nnvet.source.frames import constructor_site

_CALLBACKS = ("on_train_batch_begin", "on_train_batch_end", "on_epoch_begin", "on_epoch_end")


def attach(stopwatch: Stopwatch, patches: Patches) -> None:
    trainer = next(base for base in keras.Model.__mro__ if "fit" in vars(base))
    for name in ("evaluate", "predict"):
        patches.wrap(trainer, name, stopwatch.timed(Part.EVALUATION))
    for name in _CALLBACKS:
        patches.wrap(keras.callbacks.CallbackList, name, stopwatch.timed(Part.LOGGING))
    for name in ("compute_metrics", "get_metrics_result"):
        patches.wrap(keras.Model, name, stopwatch.timed(Part.LOGGING))
    patches.wrap(keras.Model, "compute_loss", stopwatch.timed(Part.FORWARD))
    patches.wrap(_compat.BaseOptimizer, "apply", stopwatch.timed(Part.OPTIMIZER))
    patches.wrap(_compat.EpochIterator, "__init__", partial(_noting_data, stopwatch))
    # TensorFlow's iterator must stay its own, and is timed by that adapter.
    if keras.backend.backend() != "tensorflow":
        _compat.wrap_epochs(patches, partial(_feeding, stopwatch))


def _noting_data(stopwatch: Stopwatch, original: Function) -> Function:
    def build(epoch: Any, /, *args: Any, **kwargs: Any) -> None:
        original(epoch, *args, **kwargs)
        if stopwatch.part is not Part.OTHER or stopwatch.loader:
            return
        source: Any = kwargs.get("x")
        span = constructor_site(epoch).span
        stopwatch.batch_size = epoch.data_adapter.batch_size
        if isinstance(source, keras.utils.PyDataset):
            stopwatch.loader = Loader("PyDataset", source.workers > 1, span)
        elif hasattr(source, "num_workers"):
            stopwatch.loader = Loader("DataLoader", source.num_workers > 0, span)
        elif hasattr(source, "prefetch"):
            stopwatch.loader = Loader("tf.data", "Prefetch" in type(source).__name__, span)
        else:
            kind = "generator" if isinstance(source, Iterator) else "arrays"
            stopwatch.loader = Loader(kind, False, span)

    return build


def _feeding(stopwatch: Stopwatch, original: Function) -> Function:
    def steps(epoch: Any) -> Iterator[Any]:
        for first, last, batches in original(epoch):
            yield first, last, _Batches(stopwatch.timed(Part.DATA)(partial(next, batches)))

    return steps


class _Batches:
    def __init__(self, take: Function) -> None:
        self._take = take

    def __iter__(self) -> "_Batches":
        return self

    def __next__(self) -> Any:
        return self._take()
