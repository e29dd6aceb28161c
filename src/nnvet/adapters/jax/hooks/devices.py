"""Carries lineage onto devices and into each one's share, and hears a process join its job."""

from functools import partial, wraps
from typing import Any

import jax

from nnvet.adapters.jax import _compat
from nnvet.adapters.jax.trace.recorder import Recorder
from nnvet.adapters.jax.trace.values import Traced, is_array
from nnvet.adapters.jax.trace.vocabulary import of_function
from nnvet.hooks.around import Proceed, after
from nnvet.hooks.patches import Patches
from nnvet.model.events import Joined
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.source.arguments import bind
from nnvet.source.frames import current_site

CHECK = "jax-devices"
# With the parameter that has the data. A callback's are out of sight.
_PLACING = {
    "device_put": "x",
    "make_array_from_process_local_data": "local_data",
    "make_array_from_single_device_arrays": "",
    "make_array_from_callback": "",
}


class Devices:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._values = recorder.values
        self._hook = partial(recorder.hook, when=recorder.listens, check=CHECK)

    def watch(self, patches: Patches) -> None:
        for name, data in _PLACING.items():
            patches.wrap(jax, name, self._hook(partial(self._place, data)))
        always = partial(self._recorder.hooks.around, CHECK)
        patches.wrap(jax.distributed, "initialize", always(after(self._joined)))
        _compat.hook(patches, "map shards", always(self._map))

    def _joined(self, /, *args: Any, **kwargs: Any) -> None:
        rank, size, address = _compat.place_in_job()
        self._recorder.record.emit(Joined(rank, size, address=address))

    def _place(self, data: str, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        recorder = self._recorder
        if not _compat.is_untransformed():  # then it is a primitive like any other
            return
        placed = jax.tree.leaves(recorder.with_busy(True, partial(proceed, *args, **kwargs)))
        given = jax.tree.leaves(bind(proceed.original, args, kwargs).get(data)) or [None]
        for source, array in zip(given, placed, strict=False):
            if isinstance(source, jax.Array):
                value = self._values.of(source)
                if source.shape != array.shape:  # a process's own rows are a part of the whole
                    value = self._share(value, array, Kind.RESIZE, current_site())
                self._values.assign(array, value)
            else:
                op = recorder.describe("array", of_function("array"), None, [source], {})
                recorder.add(op, [array])

    def _map(self, proceed: Proceed, body: Any, /, *args: Any, **kwargs: Any) -> None:
        """Tie what the body of a `shard_map` gets and gives to what its caller does."""
        values, site = self._values, current_site()
        given: list[Traced | None] = []  # in the call in progress
        made: list[Traced | None] = []

        def link(sources: list[Traced | None], arrays: Any, kind: Kind) -> None:
            for source, array in zip(sources, jax.tree.leaves(arrays), strict=False):
                if source and is_array(array) and not values.known(array):
                    values.assign(array, self._share(source, array, kind, site))
            sources.clear()

        def inner(run: Proceed, /, *shares: Any) -> None:
            link(given, shares, Kind.SPLIT)
            made[:] = map(values.maybe, jax.tree.leaves(run(*shares)))

        def outer(run: Proceed, /, *wholes: Any) -> None:
            given[:] = map(values.maybe, jax.tree.leaves(wholes))
            link(made, run(*wholes), Kind.RESIZE)

        if callable(body):
            # JAX's messages have the function's name, which for a `partial` lies inside it.
            named = wraps(getattr(body, "func", body), updated=())(self._hook(inner)(body))
            named.__wrapped__ = body
            mapped = proceed(named, *args, **kwargs)
            proceed.result = wraps(mapped)(self._hook(outer)(mapped))

    def _share(self, source: Traced, array: Any, kind: Kind, site: Site) -> Traced:
        """A size that changes is set by the specs, which are written at `site`."""
        axes = tuple(n for n, size in enumerate(array.shape) if (size,) != source.shape[n : n + 1])
        if not axes:
            return self._values.derive("sharding", Kind.COPY, source, array)
        value = self._values.derive("sharding", kind, source, array, axis=axes[0])
        assert value.op
        value.op.site = site
        return value
