"""Gives a loader's batches a history that starts in the data set, and not at the `for` line."""

import ast
import inspect
import weakref
from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any

from torch.utils.data import IterableDataset, Subset

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.nesting import tensors_in
from nnvet.adapters.torch.trace.sensor import Sensor
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.hooks.around import Proceed
from nnvet.model.graph import Value
from nnvet.model.location import Site, Span
from nnvet.source.frames import current_site, frames_of_error, is_users
from nnvet.source.text import nodes_in, span_of


class Batches(Sensor):
    name = "batches"

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._iterator: Callable[[], object] = lambda: None  # the latest that was read
        with tracer.record.shield(self.name):
            tracer.hook(_compat.LoaderIterator, "__next__", self._load)

    def _load(self, proceed: Proceed, iterator: Any) -> None:
        """A validation set is first read long after the steps that are traced in detail."""
        tracer = self._tracer
        is_usual = tracer.is_fast and self._iterator() is iterator
        if not (tracer.muted or is_usual):
            self._iterator = weakref.ref(iterator)
            if tracer.novelty.is_new((self.name, current_site())):
                tracer.show_detail()
        try:
            proceed(iterator)
        except RuntimeError as error:
            tracer.quietly(self._note_samples, iterator, error)
            raise

    def _note_samples(self, iterator: Any, error: RuntimeError) -> None:
        """The samples that could not be collated came from the data set, traced or not."""
        exit, site = _exit_of(_compat.dataset_of(iterator)), current_site()
        for frame in frames_of_error(error)[:1]:
            for tensor in tensors_in(list(frame.f_locals.values())):
                self._tracer.values.of(tensor, Site((exit, *site.frames)) if exit else site)

    def batch_loaded(self, iterator: Any, batch: Any, site: Site) -> None:
        """What the loader's own code converted, or a worker made, left the data set at `exit`."""
        exit = _exit_of(_compat.dataset_of(iterator))
        if exit is None:
            return
        for tensor in tensors_in(batch):
            first = _first_of(self._tracer.values.of(tensor, site), site)
            if first is not None:
                first.site = Site((exit, *site.frames))


def _first_of(value: Value, loader: Site) -> Value | None:
    while value.op and value.op.inputs and value.site == loader:
        value = value.op.inputs[0]
    return value if value.site == loader else None


def _exit_of(dataset: Any) -> Span | None:
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    name = "__iter__" if isinstance(dataset, IterableDataset) else "__getitem__"
    method = getattr(type(dataset), name, None)
    return _last_exit(method) if inspect.isfunction(method) else None


@lru_cache(maxsize=64)
def _last_exit(method: FunctionType) -> Span | None:
    code = method.__code__  # not the cache's key: hashing it walks all of its constants
    nodes = nodes_in(code.co_filename) if is_users(code.co_filename) else ()
    lines = {line for _, _, line in code.co_lines()}
    exits = [n for n in nodes if isinstance(n, ast.Return | ast.Yield) and n.lineno in lines]
    last = max(exits, key=lambda node: node.lineno, default=None)
    return span_of(last, Span.of_instruction(code, 0)) if last else None
