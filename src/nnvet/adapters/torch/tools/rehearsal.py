"""Cuts PyTorch's loaders and trainers short for `nnvet preflight`, and loads its checkpoints."""

import math
import pickle
import sys
import zipfile
from collections import deque
from collections.abc import Iterator, Sized
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, cast

import torch
from torch.utils.data import BatchSampler, DataLoader, IterableDataset

from nnvet.hooks.imports import when_imported
from nnvet.hooks.patches import Function, Patches
from nnvet.model.location import Span
from nnvet.model.rehearsal import Cut, Rehearsal, UncheckableError
from nnvet.source.frames import current_site
from nnvet.source.loops import takes_iterator

_PICKLE_START = b"\x80"
_TRAINERS_NOTES = ("rng_state.pth", "training_args.bin")  # pickled beside Transformers' weights
_MOST_INDICES = 1_000_000  # that a sampler is run through, to reach its last


def attach(rehearsal: Rehearsal, patches: Patches) -> None:
    rehearsal.is_compiling = torch.compiler.is_compiling
    loaders = _Loaders(rehearsal, patches)
    for name in ("lightning.pytorch", "pytorch_lightning"):
        when_imported(name, partial(_cut_lightning, name, loaders, patches))
    when_imported("transformers.trainer", partial(_cut_transformers, loaders, patches))


class _Loaders:
    def __init__(self, rehearsal: Rehearsal, patches: Patches) -> None:
        self.rehearsal = rehearsal
        # A trainer ends an epoch, and validates, when it has counted the loader's length.
        self.under_trainer = False
        self._real_length, self._real_iter = DataLoader.__len__, DataLoader.__iter__
        patches.wrap(DataLoader, "__iter__", lambda _: lambda loader: self._iterate(loader))
        patches.wrap(DataLoader, "__len__", lambda _: lambda loader: self._measure(loader))

    def _measure(self, loader: DataLoader[Any]) -> int:
        length = self._real_length(loader)
        if not self.under_trainer or current_site().direct:
            return length
        return min(length, self.rehearsal.extent.batches(loader.batch_size) + 1)

    def _iterate(self, loader: DataLoader[Any]) -> Iterator[Any]:
        site, batches = current_site(), self._real_iter(loader)
        if takes_iterator(site):
            return batches
        total = None
        with suppress(TypeError):
            total = self._real_length(loader)
        is_counted = self.under_trainer and not site.direct and total is not None
        if isinstance(loader.dataset, IterableDataset) and not is_counted:
            return self.rehearsal.batches(batches, site.span, total, lambda: loader.batch_size or 0)
        return self._shortened(loader, batches, site.span, total, is_counted)

    def _shortened(
        self,
        loader: DataLoader[Any],
        batches: Iterator[Any],
        span: Span | None,
        total: int | None,
        is_counted: bool,
    ) -> Iterator[Any]:
        """The first batches, then one of the last one's size, without loading those between."""
        rehearsal, wanted = self.rehearsal, self.rehearsal.extent.batches(loader.batch_size)
        current = rehearsal.begin()

        def is_enough() -> bool:
            if total is not None and total - current.ran < 2:
                return False
            if is_counted:
                return current.ran >= wanted
            return rehearsal.has_enough(current, wanted, total)

        try:
            yield from rehearsal.rounds(batches, current, is_enough)
            if not current.is_cut:
                return
            (size, rest), samples = _batch_sizes(loader), None
            if not is_counted and rehearsal.is_drawn():
                # The script counts its own steps. The short batch stands in for the next one.
                yield from self._short_batch(loader, rest) if rest else ()
                yield from islice(batches, 1 if rest else 0, None)
                return
            if size and total:
                samples = (current.ran * size + (rest or size), (total - 1) * size + (rest or size))
            cut = Cut(span, "batches", current.ran + 1, total, samples is not None, samples)
            rehearsal.note(current, cut)
            yield from islice(self._short_batch(loader, rest) if rest else batches, 1)
        finally:
            rehearsal.end(current, is_epoch=True)

    def _short_batch(self, loader: DataLoader[Any], size: int) -> Iterator[Any]:
        sampler = cast(BatchSampler, loader.batch_sampler).sampler
        short = DataLoader(
            loader.dataset,
            batch_sampler=[list(deque(islice(sampler, _MOST_INDICES), maxlen=size))],
            num_workers=min(loader.num_workers, 1),
            collate_fn=loader.collate_fn,
            worker_init_fn=loader.worker_init_fn,
            multiprocessing_context=loader.multiprocessing_context,
        )
        return self._real_iter(short)

    @contextmanager
    def counted(self) -> Iterator[None]:
        self.under_trainer = True
        try:
            yield
        finally:
            self.under_trainer = False


def _batch_sizes(loader: DataLoader[Any]) -> tuple[int, int]:
    """Of a whole batch and of a short last one; 0 if there is none, or it is not known."""
    batches = loader.batch_sampler
    if type(batches) is not BatchSampler or not isinstance(batches.sampler, Sized):
        return 0, 0
    return batches.batch_size, 0 if batches.drop_last else len(batches.sampler) % batches.batch_size


def _cut_lightning(name: str, loaders: _Loaders, patches: Patches) -> None:
    lightning = sys.modules[name]

    def fitting(original: Function) -> Function:
        def fit(trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
            by_epochs = trainer.max_steps < 0 and (trainer.max_epochs or 0) > 0
            total = trainer.max_epochs - trainer.current_epoch if by_epochs else None
            is_over = loaders.rehearsal.epochs(current_site().span, total)

            def end_epoch(*_: Any) -> None:
                if is_over():
                    trainer.fit_loop.max_epochs = trainer.current_epoch + 1

            trainer.check_val_every_n_epoch, trainer.val_check_interval = 1, 1.0
            trainer.limit_train_batches = 1.0
            if trainer.limit_val_batches:
                trainer.limit_val_batches = 1.0
            timer = lightning.callbacks.LambdaCallback(on_train_epoch_end=end_epoch)
            trainer.callbacks.append(timer)
            with loaders.counted():
                return original(trainer, *args, **kwargs)

        return fit

    patches.wrap(lightning.Trainer, "fit", fitting)


def _cut_transformers(loaders: _Loaders, patches: Patches) -> None:
    module = sys.modules["transformers.trainer"]

    def training(original: Function) -> Function:
        def train(trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
            options = trainer.args
            total = math.ceil(options.num_train_epochs) if options.max_steps <= 0 else None
            is_over = loaders.rehearsal.epochs(current_site().span, total)

            def end_epoch(*_: Any, **__: Any) -> None:
                control = trainer.control
                control.should_evaluate = options.eval_strategy != "no"
                control.should_save = options.save_strategy not in ("no", "best")
                control.should_training_stop |= is_over()

            timer = type("Rehearsal", (module.TrainerCallback,), {"on_epoch_end": end_epoch})
            trainer.add_callback(timer)
            with loaders.counted():
                return original(trainer, *args, **kwargs)

        return train

    patches.wrap(module.Trainer, "train", training)


def load_back(file: Path) -> bool:
    """Whether `file` is a checkpoint of PyTorch's. Raises if it is one and does not load."""
    if file.name in _TRAINERS_NOTES:
        return False
    is_zip = zipfile.is_zipfile(file)
    if is_zip:
        with zipfile.ZipFile(file) as archive:
            names = {Path(name).name for name in archive.namelist()}
        if "constants.pkl" in names:
            raise UncheckableError("it is TorchScript, which holds code")
        if "data.pkl" not in names:
            return False
    elif file.suffix not in (".pt", ".pth", ".ckpt"):
        return False
    try:
        torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        with file.open("rb") as stream:
            if is_zip or stream.read(1) == _PICKLE_START:
                raise UncheckableError("it holds Python objects; save a state_dict") from error
        raise
    return True
