"""Follows a bad value in a batch back into the data set that it was loaded from."""

import weakref
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import IterableDataset

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.replay.step import Replay
from nnvet.adapters.torch.trace.contents import is_finite, is_readable
from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tape import Conditions, Entry
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.origin import bad_rows
from nnvet.hooks.around import Proceed
from nnvet.hooks.identity import IdentityMap
from nnvet.model.float_warnings import FloatWarnings
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.source.frames import current_site

RECENT_BATCHES = 16  # an update's micro-batches, and those fetched ahead
MOST_IN_FLIGHT = 1024  # batches that workers have been asked for and have not handed in
MOST_FETCHES = 256  # a large batch; each fetch runs the data set's code again


@dataclass(frozen=True, slots=True)
class _Batch:
    values: list[Value | None]
    dataset: Callable[[], Any]
    collate: Callable[[list[Any]], Any]
    keys: Sequence[Any]
    site: Site


class Samples(Sensor):
    name = "non-finite"

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._ordered: IdentityMap[Any, deque[Any]] = IdentityMap()
        self._batches: deque[_Batch] = deque(maxlen=RECENT_BATCHES)
        with tracer.record.shield("batches"):
            tracer.hook(_compat.LoaderIterator, _compat.NEXT_KEYS, self._order)

    def _order(self, proceed: Proceed, iterator: Any) -> None:
        keys = proceed(iterator)
        if iterator not in self._ordered:
            self._ordered[iterator] = deque(maxlen=MOST_IN_FLIGHT)
        self._ordered[iterator].append(keys)

    def batch_loaded(self, iterator: Any, batch: Any, site: Site) -> None:
        ordered, dataset = self._ordered.get(iterator), _compat.dataset_of(iterator)
        keys = ordered.popleft() if ordered else None
        if isinstance(keys, list) and not isinstance(dataset, IterableDataset):
            values = [self._tracer.values.known(tensor) for tensor in tensors_in(batch)]
            collate = _compat.collator_of(iterator)
            self._batches.append(_Batch(values, _weakly(iterator, dataset), collate, keys, site))

    def open_up(self, value: Value, replay: Replay) -> object:
        """Fetch the samples of `value` again. If one is bad again, link it in and give its key."""
        batch = next((batch for batch in self._batches if value in batch.values), None)
        dataset = batch.dataset() if batch else None
        if batch is None or dataset is None:
            return None
        fetch = partial(getitem, dataset)
        suspects = [batch.keys[row] for row in bad_rows(value) if row < len(batch.keys)]
        for key in [*suspects, *batch.keys][:MOST_FETCHES]:
            entry = Entry(weakref.ref(fetch), (key,), {}, (), batch.site, Conditions.now())
            if bad := [tensor for tensor in tensors_in(replay.run(entry)) if _is_bad(tensor)]:
                sources = [replay.recorder.values.of(tensor, batch.site) for tensor in bad]
                replay.recorder.keep_contents(sources, bad)
                value.op = Op("collate", Kind.STACK, tuple(sources), batch.site)
                value.op.outputs = (value,)
                return key
        return None

    def collate_again(self, value: Value, replay: Replay) -> None:
        """Make the whole batch again. If `value` comes out the same, link in how it was made."""
        batch = next((batch for batch in self._batches if value in batch.values), None)
        dataset = batch.dataset() if batch else None
        if batch is None or dataset is None or len(batch.keys) > MOST_FETCHES:
            return
        load = partial(_load, dataset, batch.collate)
        entry = Entry(weakref.ref(load), (batch.keys,), {}, (), batch.site, Conditions.now())
        with np.errstate(divide="call", invalid="call", over="call", call=self._note_warning):
            tensor = tensors_in(replay.run(entry))[batch.values.index(value)]
        source = replay.recorder.values.of(tensor, batch.site)
        replay.recorder.keep_contents([source], [tensor])
        is_users = any(one.site.span != batch.site.span for one in ancestors(source))
        if is_users and repr(source.stats) == repr(value.stats):  # NaN is not equal to itself
            value.op = Op("clone", Kind.COPY, (source,), batch.site)
            value.op.outputs = (value,)

    def _note_warning(self, kind: str, flag: int) -> None:
        """What NumPy warned of in a worker never reached this process."""
        if span := current_site().span:
            self._tracer.record.state(FloatWarnings).note(span, f"{kind} encountered")


def _load(dataset: Any, collate: Callable[[list[Any]], Any], keys: Sequence[Any]) -> Any:
    return collate([dataset[key] for key in keys])


def _weakly(iterator: Any, dataset: Any) -> Callable[[], Any]:
    """A plain list serves as a data set too, but only its iterator can be referred to weakly."""
    if hasattr(dataset, "__weakref__"):
        return weakref.ref(dataset)
    owner = weakref.ref(iterator)
    return lambda: _compat.dataset_of(owner())


def _is_bad(tensor: Tensor) -> bool:
    return is_readable(tensor) and not is_finite(tensor)
