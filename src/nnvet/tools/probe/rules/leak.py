"""The probe `leak`: rows shared by training and evaluation, and an input that is the target."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from nnvet.adapters.batches import as_numpy, is_array
from nnvet.adapters.calls import ModelCall
from nnvet.analysis.trees import Array
from nnvet.engine.capture import UnavailableError
from nnvet.source.frames import users_frames
from nnvet.tools.probe.base import FollowUp, Probe, Result, Watched
from nnvet.tools.probe.batches import Batch, Batches, Stream
from nnvet.tools.probe.origins import Explanation
from nnvet.tools.probe.recorder import parts_of
from nnvet.tools.probe.rows import joined, keys_of, share_in
from nnvet.tools.probe.rules import shared_rows, target_in_input
from nnvet.tools.probe.rules.shared_rows import ALL, SOME, samples_of

_MOST_KEYED = 20_000  # batches of one stream


class LeakProbe(Probe):
    name = "leak"
    rank = -2

    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self._batches = watched.listener(Batches)
        self._batches.follow(self._note)
        self._keys: dict[Stream, list[Array]] = defaultdict(list)
        self._in_scope: dict[Stream, list[Any]] = {}  # the script's arrays of rows like its own

    def _note(self, batch: Batch) -> None:
        if batch.stream.count <= _MOST_KEYED:
            self._keys[batch.stream].append(keys_of(samples_of(batch)))

    def heard(self, call: ModelCall) -> None:
        batch = self._batches.current
        if batch and not batch.stream.training and batch.stream not in self._in_scope:
            things = [thing for frame in users_frames() for thing in frame.f_locals.values()]
            self._in_scope[batch.stream] = _arrays_among(things, samples_of(batch).shape[1:])

    @property
    def awaits_ending(self) -> bool:
        return bool(self._batches.training) and not self._batches.tests

    def conclude(self) -> Iterator[Result | FollowUp]:
        batches = self._batches
        if not batches.training:
            raise UnavailableError("no training batch was seen")
        done = ["evaluation shares no rows with training by mistake"] * bool(batches.tests)
        done += ["no input column is the target"] * batches.training[0].stream.is_scored
        if not done:
            raise UnavailableError("neither an evaluation nor the targets of a loss were seen")
        yield (passed := self.passed("; ".join(done)))
        is_cut = not self.watched.is_whole
        if target_in_input.search(batches.training):
            first = len(batches.training[:64])
            yield Explanation.of(target_in_input.explain, passed, batches=first)
        if self._may_share():
            explain = partial(shared_rows.explain, is_whole=not is_cut)
            yield Explanation.of(explain, passed, is_cut=is_cut)

    def _may_share(self) -> bool:
        """Whether it is worth a second run. Many scripts score all their training rows."""
        rows = joined([samples_of(batch) for batch in self._batches.training])
        trained = np.unique(np.concatenate(self._keys[self._batches.training[0].stream]))
        tests = {s: np.unique(np.concatenate(self._keys[s])) for s in self._batches.tests}
        shares = {stream: np.isin(keys, trained).mean() for stream, keys in tests.items()}
        for stream, share in shares.items():
            tested = joined([samples_of(batch) for batch in stream.kept])
            arrays, known = self._in_scope.get(stream, []), rows
            if not self.watched.is_whole:  # the rows that it has yet to train on count too
                longer = sorted((one for one in arrays if len(one) > len(trained)), key=len)
                found = (one for one in map(as_numpy, longer) if one is not None)
                whole = next((one for one in found if share_in(rows, one) > ALL), None)
                if whole is None or share_in(tested, whole) >= SOME:
                    return True
                known = whole
            is_part = share >= SOME and len(tests[stream]) * share < ALL * len(trained)
            has_more = max(map(len, arrays), default=0) > 1.05 * len(trained)
            if is_part or (has_more and min(shares.values()) > ALL):
                return True
            if share < SOME and shared_rows.near(known, tested):
                return True
        return False


def _arrays_among(things: list[Any], shape: tuple[int, ...], depth: int = 3) -> list[Any]:
    """Those with rows of that shape, also within containers and data sets."""
    arrays = [one for one in things if is_array(one) and len(one.shape) and one.shape[1:] == shape]
    arrays = [one for one in arrays if one.shape[0] is not None]  # a Keras input has no rows
    holders = (thing for thing in things if depth and hasattr(type(thing), "__len__"))
    parts = [part for thing in holders if not is_array(thing) for _, part in parts_of(thing)]
    return arrays + (_arrays_among(parts, shape, depth - 1) if parts else [])
