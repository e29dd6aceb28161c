"""Follows a batch back to the lines of the user's data code that made it.

The watch does not see NumPy, pandas or plain lists. So the script runs once more, and `Recorder`
notes what each of its statements read and made. A probe yields a `Question`:

    class Unscaled(Question):
        def answer(self, history, batches):  # in the rerun; unseeded data differs there
            batch = batches.training[0]
            way = trail(history.given(batch, batch.main))  # from the model back to the source
            first = [made for made in way if made.array.max() > 100][-1]
            yield Finding(..., cause=first.span)

    yield Unscaled(otherwise=(finding_without_a_line,), batches=2)
"""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nnvet.adapters import frameworks
from nnvet.adapters.batches import load_in_process
from nnvet.adapters.calls import Calls, ModelCall
from nnvet.analysis.trees import Array
from nnvet.model.findings import Check, Finding, Label, Status
from nnvet.model.location import Site, Span
from nnvet.model.rehearsal import Extent, Rehearsal
from nnvet.runner.run import Ending
from nnvet.runner.trials.capture import ScriptCapture
from nnvet.runner.trials.orders import Settings
from nnvet.runner.trials.trial import Halt, Observer, Trial
from nnvet.source.loops import draws_one_by_one
from nnvet.tools.preflight.loops import cut_short
from nnvet.tools.probe.base import FollowUp, Reruns, Result, Watched
from nnvet.tools.probe.batches import Batch, Batches
from nnvet.tools.probe.probing import Conclusion
from nnvet.tools.probe.recorder import Made, Recorder
from nnvet.tools.probe.rows import affine_map, keys_of, repeats, share_in

_SHORT = Extent(samples=256, epochs=2, seconds=60)
_LEAST_SECONDS = 300  # the script may take long to load its data, however briefly it is probed


@dataclass(kw_only=True)
class Question(FollowUp):
    otherwise: tuple[Result, ...] = ()  # what stands if the rerun gives no answer
    batches: int | None = None  # stop after training on so many; None to go through the script
    is_cut: bool = False  # whether its loops are cut short, to reach the end of a long one

    @abstractmethod
    def answer(self, history: "History", batches: Batches) -> Iterator[Result]: ...

    def run(self, reruns: Reruns) -> Iterator[Result]:
        reruns.tell("running the script again, to see which lines make its data")
        settings = Settings(observer=_Asking(self))
        seconds = max(reruns.seconds, _LEAST_SECONDS)
        with ScriptCapture(
            reruns.target, settings=settings, seconds=seconds, imports=reruns.imports
        ) as capture:
            yield from capture.run().observed or self.otherwise


Explain = Callable[["History", Batches], Iterator[Result]]


@dataclass
class Explanation(Question):
    """A question that a function answers. If that finds no fault, `passed` stands."""

    explain: Explain
    passed: Check | None = None

    @classmethod
    def of(cls, explain: Explain, passed: Check, **extent: Any) -> Self:
        why = "the script could not be run again, to see how its data is made"
        lost = Check(passed.name, Status.NOT_CHECKED, why)
        return cls(explain, passed, otherwise=(lost,), **extent)

    def answer(self, history: "History", batches: Batches) -> Iterator[Result]:
        if batches.training:
            yield from self.explain(history, batches)
            yield from filter(None, [self.passed])


class History:
    def __init__(self, recorder: Recorder) -> None:
        self.made = recorder.made  # in order
        self.read_at = recorder.read_at  # what the statement at a site read

    def given(self, batch: Batch, array: Array) -> Made:
        """`array`, an input or a target of `batch`, with the data that it came from."""
        keys, width = keys_of(array), array[0].size

        def fit(made: Made) -> tuple[bool, bool, float, int]:
            if made.array is None or made.array.size % width:
                return False, False, 0, 0
            held = np.unique(keys_of(made.array.reshape(-1, width)))
            both = np.isin(held, keys).sum()
            sizes = len(held), len(np.unique(keys))
            is_it = np.array_equal(made.array.ravel(), array.ravel())
            return both >= 0.9 * min(sizes), is_it, both / (sum(sizes) - both), made.order

        site = batch.stream.site
        given = Made(site, array, self.read_at(site), len(self.made), batch.step)
        for among in (ancestors(given), self.made):
            if (best := max(among, key=fit, default=None)) and fit(best)[0]:
                return replace(given, parents=[best])
        return given


def ancestors(made: Made, through: Callable[[Made], bool] = lambda made: True) -> list[Made]:
    """All that `made` came from, nearest first."""
    found: dict[Made, None] = {}
    waiting = deque(made.parents)
    while waiting:
        if (one := waiting.popleft()) not in found:
            found[one] = None
            waiting += one.parents if through(one) else ()
    return list(found)


def operands(made: Made) -> list[Made]:
    """The arrays that `made` was made of, also through a data set, a loader or a dict."""
    return [one for one in ancestors(made, lambda one: one.array is None) if one.array is not None]


def trail(made: Made) -> list[Made]:
    """`made`, the array that it mostly came from, and so on back to the source."""
    way = [made]
    while found := operands(way[-1]):
        way.append(_source(way[-1].numbers, found))
    return way


def _source(child: Array, found: list[Made]) -> Made:
    ranks = {one: _kinship(child, one.numbers) for one in found}
    best = max(found, key=lambda one: (ranks[one], one.order))
    # A split or a sample that was taken from it on the way is nearer.
    for one in sorted(found, key=lambda one: one.order):
        is_akin = _share(one.numbers, child) > 0.9 or ranks[one][:-1] == ranks[best][:-1]
        is_part = one.numbers.size < best.numbers.size and _share(one.numbers, best.numbers) > 0.9
        if is_akin and (is_part or one.numbers.shape == child.shape[1:]) and best in ancestors(one):
            best = one
    return best


def _share(rows: Array, others: Array) -> float:
    """Of `rows` that are among `others`. Either may be one sample of the other."""
    width = max(one[0].size if one.ndim else 1 for one in (rows, others))
    if rows.size % width or others.size % width:
        return 0
    return share_in(rows.reshape(-1, width), others.reshape(-1, width))


def line_apart(one: Site, other: Site) -> Span | None:
    """The innermost line of `one` that `other` did not go through: a shared helper is not it."""
    shared = {(span.file, span.line) for span in other.spans}
    return next((span for span in one.spans if (span.file, span.line) not in shared), one.span)


def placed(finding: Finding, cause: Span | None, other: Span | None, words: str) -> Finding:
    """With its cause, and with `words` at `other` if that is another line."""
    is_apart = other and cause and (other.file, other.line) != (cause.file, cause.line)
    labels = (Label(other, words),) if other and is_apart else ()
    return replace(finding, cause=cause, labels=labels)


def _kinship(child: Array, parent: Array) -> tuple[float, ...]:
    """Whether it has the same rows, or else the same but for their scale, or the same numbers."""
    rows = _share(child, parent)
    numbers = share_in(child.ravel()[:1000], parent.ravel()) if child.dtype.kind == "f" else 0
    is_scaled = affine_map(parent, child) is not None
    is_as_long = child.shape[:1] == parent.shape[:1]
    is_as_varied = (
        child.ndim and parent.ndim and abs(repeats(child[:16]) - repeats(parent[:16])) < 0.5
    )
    size = 0 if rows > 0.9 else parent.size  # of several that hold its rows, the latest is it
    return round(rows, 1), is_scaled, rows > 0, numbers > 0.5, is_as_long, is_as_varied, size


@dataclass
class _Asking(Observer):
    question: Question

    def start(self, trial: Trial) -> None:
        self._trial = trial
        record = trial.session.record
        if self.question.is_cut:
            cut_short(Rehearsal(record, _SHORT, 0, draws_one_by_one), trial.patches)
        calls = Calls(record, self._tell)
        self._watched = Watched(record, calls, trial.patches, trial.inside.redirection)
        trial.session.after_start.append(self._listen)

    def _listen(self) -> None:
        watched = self._watched
        frameworks.listen(watched.calls, watched.patches)
        load_in_process(watched.patches)
        self._batches = watched.listener(Batches)
        self._recorder = Recorder(watched)

    def _tell(self, call: ModelCall) -> None:
        self._batches.heard(call)
        batch, wanted = self._batches.current, self.question.batches
        if wanted and batch and batch.stream.training and batch.stream.count >= wanted:
            self._trial.halt()

    def result(self, ending: Ending) -> list[Result]:
        self._recorder.stop()
        if isinstance(ending.error, Halt) and ending.error.is_timed_out:
            return []
        conclusion = Conclusion("origins")
        with np.errstate(all="ignore"):
            conclusion.gather(self.question.answer(History(self._recorder), self._batches))
        failure = self._watched.record.checks.get(conclusion.name)
        return [*(conclusion.results or self.question.otherwise), *filter(None, [failure])]
