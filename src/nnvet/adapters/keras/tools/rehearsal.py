"""Cuts Keras's `fit` short for `nnvet preflight`, and loads its saved models."""

import inspect
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import keras

from nnvet.adapters.keras import _compat
from nnvet.hooks.patches import Function, Patches
from nnvet.model.rehearsal import Cut, Rehearsal, UncheckableError
from nnvet.source.frames import current_site

# How Keras refuses a file that needs code of the user's.
_NEEDS_CODE = ("Could not locate", "safe_mode")

Step = tuple[int, int, Iterator[Any]]  # the first and last batch of one call, and their source


def attach(rehearsal: Rehearsal, patches: Patches) -> None:
    work = [""]  # the methods in progress, innermost last
    # On PyTorch, Keras draws its batches from a DataLoader, which must not be cut a second time.
    is_drawn = rehearsal.is_drawn
    rehearsal.is_drawn = lambda: bool(work[-1]) or is_drawn()

    def noting(original: Function) -> Function:
        def method(*args: Any, **kwargs: Any) -> Any:
            work.append(original.__name__)
            try:
                return original(*args, **kwargs)
            finally:
                work.pop()

        return method

    def fitting(original: Function) -> Function:
        def fit(*args: Any, **kwargs: Any) -> Any:
            call = inspect.signature(original).bind(*args, **kwargs)
            call.apply_defaults()
            given = call.arguments
            total = given["epochs"] - given["initial_epoch"]
            epochs = given["initial_epoch"] + min(total, rehearsal.extent.epochs)
            given.update(epochs=epochs, validation_freq=1)
            is_over = rehearsal.epochs(current_site().span, total)
            if not isinstance(given["callbacks"], keras.callbacks.CallbackList):
                timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: is_over())
                given["callbacks"] = [*keras.tree.flatten(given["callbacks"] or []), timer]
            return original(given.pop("self"), **given)

        return fit

    def cutting(original: Function) -> Function:
        def steps(epoch: Any) -> Any:
            if work[-1] not in ("fit", "evaluate"):
                return original(epoch)  # predictions are held against all of the labels
            return _shortened(rehearsal, epoch, original(epoch), work[-1] == "fit")

        return steps

    trainer = next(base for base in keras.Model.__mro__ if "fit" in vars(base))
    patches.wrap(trainer, "fit", fitting)
    for name in ("fit", "evaluate", "predict"):
        patches.wrap(trainer, name, noting)
    _compat.wrap_epochs(patches, cutting)


def _shortened(
    rehearsal: Rehearsal, epoch: Any, steps: Iterator[Step], is_training: bool
) -> Iterator[Step]:
    """The first steps of a training or validation epoch, and then its last."""
    current, span = rehearsal.begin(), current_site().span
    current.is_training = is_training
    data, stride = epoch.data_adapter, epoch.steps_per_execution
    total = epoch.num_batches and -(-epoch.num_batches // stride)
    wanted = rehearsal.extent.batches(data.batch_size)
    batches: Iterator[Any] = iter(())
    for first, last, batches in rehearsal.rounds(
        steps, current, lambda: rehearsal.has_enough(current, wanted, total)
    ):
        yield first, last, batches
    if not current.is_cut:
        return
    if stride > 1 or epoch.steps_per_epoch:
        rehearsal.note(current, Cut(span, "batches", current.ran, total, reached_last=False))
        final = []
    elif rest := data.partial_batch_size:
        rehearsal.note(current, Cut(span, "batches", current.ran + 1, total))
        final = [_head(batch, rest) for batch in islice(batches, 1)]
    else:
        final = rehearsal.finish(batches, current, span, "batches", total)
    for batch in final:
        number = total - 1 if total else current.ran
        yield number, number, iter([batch])
    data.on_epoch_end()


def _head(batch: Any, size: int) -> Any:
    def cut(array: Any) -> Any:
        return array[:size] if hasattr(array, "__getitem__") else array

    return keras.tree.map_structure(cut, batch)


def load_back(file: Path) -> bool:
    """Whether `file` is a whole Keras model. Raises if it is one and does not load."""
    if file.suffix != ".keras":
        return False
    try:
        keras.saving.load_model(file, safe_mode=True)
    except (TypeError, ValueError) as error:
        if any(words in str(error) for words in _NEEDS_CODE):
            raise UncheckableError("it needs classes or functions of the script") from error
        raise
    return True
