"""The probe `data`: the batches as the model gets them."""

from collections.abc import Iterator

from nnvet.engine.capture import UnavailableError
from nnvet.model.events import Backward
from nnvet.model.findings import Finding
from nnvet.tools.probe.base import FollowUp, Probe, Result, Watched
from nnvet.tools.probe.batches import Batches
from nnvet.tools.probe.origins import Explanation
from nnvet.tools.probe.rules import noise_drawn_twice, padding_in_labels, split_scaling

_PASSES = 3  # that the watch traces with their numbers


class DataProbe(Probe):
    name = "data"
    rank = -1

    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self._batches = watched.listener(Batches)
        self._draws: list[Finding | None] = []
        watched.record.listen(Backward, self._differentiated)

    def _differentiated(self, event: Backward) -> None:
        if len(self._draws) < _PASSES:
            with self.watched.record.shield(self.name):
                self._draws.append(noise_drawn_twice.in_trace(event.loss))

    @property
    def awaits_ending(self) -> bool:
        training = self._batches.training
        has_scale = bool(training) and split_scaling.rows_of(training[0].stream) is not None
        return has_scale and not self._batches.tests

    def conclude(self) -> Iterator[Result | FollowUp]:
        if drawn := next(filter(None, self._draws), None):
            yield drawn
            return
        batches = self._batches
        if not (training := batches.training):
            raise UnavailableError("no training batch was seen")
        done = ["no padding or stray noise is among the targets"] * training[0].stream.is_scored
        done += ["the evaluation inputs are scaled as in training"] * bool(batches.tests)
        if not done:
            raise UnavailableError("neither an evaluation nor the targets of a loss were seen")
        yield (passed := self.passed("; ".join(done)))
        first = len(training[:32])
        if padding := padding_in_labels.search(training):
            found = (padding.finding(),)
            yield Explanation(padding_in_labels.explain, otherwise=found, batches=first)
        if noise_drawn_twice.search(training):
            yield Explanation.of(noise_drawn_twice.explain, passed, batches=first)
        if any(split_scaling.suspects(batches)):
            yield Explanation.of(split_scaling.explain, passed, is_cut=not self.watched.is_whole)
