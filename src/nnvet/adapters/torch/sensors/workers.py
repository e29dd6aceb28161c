"""Compares the random numbers that a loader's worker processes draw.

Each forked worker notes which generators its first batch moved, and their states before and after,
in memory that it shares with the main process.
"""

import hashlib
import json
import mmap
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.sensors.generators import GLOBAL, Reach
from nnvet.adapters.torch.trace.contents import is_readable, to_numpy
from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.hooks.patches import Function, Patches
from nnvet.model.location import NOWHERE, Site
from nnvet.model.training_events import Drawn, WorkersRepeat
from nnvet.source.frames import constructor_site

SLOT_BYTES = 4096  # a page holds a worker's digests
EPOCHS_WATCHED = 2  # the second shows whether it repeats the first
MOST_ELEMENTS = 4096  # enough to tell two batches apart, and quick to hash

_Draws = dict[str, str]  # by generator, a digest of its states before and after


@dataclass
class _Loader:
    built: Site
    epochs: int = 0
    earlier: list[_Draws] = field(default_factory=list)


@dataclass
class _Epoch:
    loader: _Loader
    workers: int
    reach: Reach
    board: mmap.mmap
    is_stream: bool
    passes: int
    digests: list[str | None] = field(default_factory=list)


class Workers(Sensor):
    name = "loader-workers"
    needs_whole_steps = True

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._loaders: IdentityMap[Any, _Loader] = IdentityMap()
        self._epochs: IdentityMap[Any, _Epoch] = IdentityMap()
        self._passes = 0
        self._built: IdentityMap[Any, Site] = IdentityMap()
        self._by_site: dict[Site, Site] = {}  # the loader that each line last drew from
        tracer.hook(DataLoader, "__init__", self._build)
        with tracer.record.shield("batches"):
            tracer.hook(_compat.LoaderIterator, "__init__", self._iterate)
        with tracer.record.shield(self.name):
            tracer.hook(_compat.WorkerIterator, "__init__", self._start)

    def _build(self, proceed: Proceed, loader: Any, /, *args: Any, **kwargs: Any) -> None:
        proceed(loader, *args, **kwargs)
        self._loaders[loader] = _Loader(constructor_site(loader))

    def _iterate(self, proceed: Proceed, iterator: Any, loader: Any) -> None:
        proceed(iterator, loader)
        if known := self._loaders.get(loader):
            self._built[iterator] = known.built

    def _start(self, proceed: Proceed, iterator: Any, loader: Any) -> None:
        patches = Patches()
        known = self._loaders.setdefault(loader, _Loader(NOWHERE))
        known.epochs += 1
        if known.epochs <= EPOCHS_WATCHED:
            board = mmap.mmap(-1, SLOT_BYTES * loader.num_workers)
            reach = Reach(loader.dataset, loader.collate_fn, loader.worker_init_fn)
            is_stream = isinstance(loader.dataset, IterableDataset)
            epoch = _Epoch(known, loader.num_workers, reach, board, is_stream, self._passes)
            self._epochs[iterator] = epoch
            self._tracer.fast_path.put_off()
            for fetcher in _compat.FETCHERS:
                patches.wrap(fetcher, "fetch", lambda fetch: _reporting(fetch, epoch, patches))
        try:
            proceed(iterator, loader)
        finally:
            patches.undo()  # the workers have forked, and keep theirs

    def before_backward(self, loss: Tensor, site: Site) -> None:
        self._passes += 1

    def batch_loaded(self, iterator: Any, batch: Any, site: Site) -> None:
        if self._by_site.get(site) is not (built := self._built.get(iterator, NOWHERE)):
            self._by_site[site] = built
            self._tracer.record.emit(Drawn(site, built))
        epoch = self._epochs.get(iterator) if self._epochs else None
        if epoch is None:
            return
        epoch.digests.append(_digest_of(batch))
        self._tracer.fast_path.put_off()
        # Fixed noise suits a validation set, so wait to see the batches being trained on.
        if len(epoch.digests) >= max(epoch.workers, 2) and self._passes > epoch.passes:
            del self._epochs[iterator]
            self._compare(epoch)
        elif len(epoch.digests) == 1:
            epoch.passes = self._passes
        elif len(epoch.digests) > epoch.workers + 64:
            del self._epochs[iterator]

    def _compare(self, epoch: _Epoch) -> None:
        record, loader = self._tracer.record, epoch.loader
        slots = (epoch.board[n * SLOT_BYTES : (n + 1) * SLOT_BYTES] for n in range(epoch.workers))
        draws: list[_Draws] = [json.loads(text) for slot in slots if (text := slot.rstrip(b"\0"))]
        if draws:
            record.passed(self.name)
        else:
            record.not_checked(self.name, "workers that are not forked are compared by batch only")
        digests = list(filter(None, epoch.digests[: epoch.workers]))
        are_equal = len(set(digests)) < len(digests)
        # The workers of a stream may shuffle alike on purpose, and then each take a share.
        shared = _shared(draws[:1], draws[1:]) if are_equal or not epoch.is_stream else ""
        again = "" if epoch.is_stream else _shared(draws[:1], loader.earlier[:1])
        loader.earlier = draws
        if shared or are_equal or again:
            name, is_late = shared or again, not (shared or are_equal)
            code = epoch.reach.code(name in GLOBAL)
            record.emit(
                WorkersRepeat(loader.built, epoch.workers, name, name in GLOBAL, code, is_late)
            )


def _shared(ones: list[_Draws], others: list[_Draws]) -> str:
    pairs = ((one, other) for one in ones for other in others)
    return next((name for a, b in pairs for name, states in a.items() if b.get(name) == states), "")


def _reporting(fetch: Function, epoch: _Epoch, patches: Patches) -> Function:
    def first_fetch(fetcher: Any, keys: Any) -> Any:
        worker = get_worker_info()
        if worker is None:
            return fetch(fetcher, keys)
        patches.undo()
        before: dict[str, str] = {}
        with suppress(Exception):  # an empty slot is reported as not checked
            reach = Reach(fetcher.dataset, fetcher.collate_fn, None)
            before = reach.states()
        batch = fetch(fetcher, keys)
        with suppress(Exception):
            after = reach.states()
            moved = {name: was + after[name] for name, was in before.items() if after[name] != was}
            text = json.dumps(dict(list(moved.items())[:16])).encode()
            start = worker.id * SLOT_BYTES
            epoch.board[start : start + len(text)] = text
        return batch

    return first_fetch


def _digest_of(batch: Any) -> str | None:
    """None for a batch whose samples are all alike, as placeholder data's are."""
    tensors = [t for t in tensors_in(batch) if is_readable(t) and t.ndim and t.numel()]
    rows = [t.detach().reshape(len(t), -1)[:, :: t.numel() // MOST_ELEMENTS + 1] for t in tensors]
    varied = [part for part in rows if not torch.equal(part[:1].expand_as(part), part)]
    if sum(part.numel() for part in varied) < 16:
        return None
    return hashlib.sha1(b"".join(to_numpy(part.clone()).tobytes() for part in rows)).hexdigest()
