"""Holds the script's own steps, with their carried state, against one pass over the whole text."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from nnvet.adapters.batches import arrays_in
from nnvet.adapters.calls import ModelCall
from nnvet.analysis.lineage import ops_behind, parents
from nnvet.analysis.trees import Array, Arrays, Path
from nnvet.engine.capture import UnavailableError, UnfaithfulError
from nnvet.engine.subject import as_parts
from nnvet.engine.trace import Trace
from nnvet.model.events import Step
from nnvet.model.findings import Finding
from nnvet.model.graph import Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.tools.probe.base import Probe, Result, Watched
from nnvet.tools.probe.passes import references, verdicts, walks
from nnvet.tools.probe.passes.choice import Passes, example
from nnvet.tools.probe.passes.forward import (
    Forward,
    boundary_of,
    draws,
    is_mask,
    predictions,
    values_of,
)
from nnvet.tools.probe.passes.order import Ordered, ordered_inputs
from nnvet.tools.probe.passes.references import Text
from nnvet.tools.probe.passes.steps import Steps, Turn, missing

NAME = "cache-mismatch"
_MOST_CHAINS = 6
_PLAIN = 0.1  # a difference that no rounding makes
_UNLIKE = 1e-2  # one that none makes in single precision, even on a GPU
_NO_STEPS = "the script runs no model step by step"
_FIX = "a step must use the positions, the mask and the state that the whole pass has at its place"


class CacheMismatch(Probe):
    name = NAME
    rank = -1

    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self._passes = watched.listener(Passes)
        self._passes.followers.append((self._began, self._ended))
        self._steps = Steps()
        self._latest: ModelCall | None = None
        self._generators: dict[Site, ModelCall] = {}  # calls that may hide a loop of steps
        self._trained_at: set[Site] = set()
        self._results: Sequence[Result] = ()
        self._reason, self._tries = _NO_STEPS, 0
        self._may_generate = False
        watched.record.listen(Step, self._stepped)

    @property
    def awaits_ending(self) -> bool:
        return self._may_generate

    def _began(self, call: ModelCall) -> None:
        if call.site in self._trained_at:  # while the weights are still those of the steps
            self._judge()
        elif self._tries < _MOST_CHAINS and self._steps.began(call) and call.sort == "function":
            self._passes.functions.hear_more()

    def _ended(self, call: ModelCall) -> None:
        self._steps.ended(call)
        self._latest = call if call.sort != "function" else self._latest
        if "jax" in call.framework.packages and call.sort != "model" and not call.training:
            self._generators[call.site] = call

    def _stepped(self, step: Step) -> None:
        if self._latest and self._latest.training:  # JAX may tell of a step only later
            self._steps.forget()
            self._trained_at.add(self._latest.site)

    def conclude(self) -> Iterator[Result]:
        self._judge()
        for call in [one for one in self._generators.values() if _gives_text(one)][-2:]:
            if not self._results and self._trained():
                with suppress(UnavailableError, UnfaithfulError):
                    for inner in self._passes.within(call):
                        self._steps.began(inner)
                        self._steps.ended(inner)
                self._judge()
        if not self._results:
            trained = None if self.watched.is_whole else self._trained()
            self._may_generate = bool(trained and any(ordered_inputs(trained, False)))
            raise UnavailableError(self._reason)
        yield from self._results

    def _trained(self) -> Forward | None:
        streams = [stream for stream in self._passes.batches.streams if stream.training]
        batch = example(max(streams, key=lambda stream: stream.count)) if streams else None
        has_sequence = batch and any(array.ndim > 1 for array in batch.inputs.values())
        return next(iter(self._passes.of(batch)), None) if batch and has_sequence else None

    def _judge(self) -> None:
        # A model's own call is nearer to its cache than a function around it.
        for chain in sorted(self._steps.chains, key=lambda chain: chain[-1].call.sort != "model"):
            if self._tries >= _MOST_CHAINS or any(isinstance(r, Finding) for r in self._results):
                break
            self._tries += 1
            try:
                self._results = self._examine(chain)
            except (UnavailableError, UnfaithfulError) as error:
                self._reason = str(error)
        self._steps.forget()

    def _examine(self, chain: list[Turn]) -> Sequence[Result]:
        first, second = chain[0].call, chain[1].call
        is_encoder = bool(first.weights) and first.function is not second.function
        if is_encoder or (len(chain) > 2 and not chain[1].is_carried and chain[2].is_carried):
            chain = chain[1:]  # the first call is no part of the same text
        trained = self._trained()
        ordered = next(ordered_inputs(trained, True), None) if trained else None
        with chain[0].before.restored():
            comparison = None
            with suppress(UnavailableError, UnfaithfulError):
                comparison = trained and ordered and self._as_trained(chain, trained, ordered)
            return (comparison or self._as_begun(chain, trained, ordered)).results()

    def _as_trained(self, chain: list[Turn], trained: Forward, ordered: Ordered) -> "_Comparison":
        like, first, last = trained.inputs[ordered.path], chain[0], chain[-1]
        begun_with = missing(first.before.arrays, last.before.arrays)
        if len(begun_with) > (like.dtype.kind == "f"):  # its input aside
            raise UnavailableError("the steps begin with a state of their own")
        masks = (a for a in first.given.values() if a.ndim == 2 and is_mask(a))
        if any((mask.min(1) < mask.max(1)).all() and boundary_of(mask) is None for mask in masks):
            raise UnavailableError("every prompt is padded")
        try:
            whole = references.as_in_training(trained, [last.call])
        except UnavailableError:  # a compiled step may close over its weights
            whole = references.as_in_training(trained, self._passes.within(last.call)[:1])
        text, axis = Text(chain, like, ordered.axes), ordered.axes[1]

        def inputs(turn: int) -> Arrays:
            return references.in_training_form(whole, ordered.path, text.up_to(turn), axis)

        return _Comparison(chain, text, whole, ordered.path, inputs, like.shape[axis])

    def _as_begun(
        self, chain: list[Turn], trained: Forward | None, ordered: Ordered | None
    ) -> "_Comparison":
        """The first call, given the whole text. It must be known to take more than one position."""
        call = chain[0].call.batched or chain[0].call
        whole = Forward(call.capture(call.function), self._passes.data_of(call), call.site)
        given = [trained.inputs[ordered.path]] if trained and ordered else whole.inputs.values()
        like = next((array for array in given if array.ndim > 1), None)
        text = None if like is None else Text(chain, like, ordered.axes if ordered else (0, 1))
        is_trained = bool(trained and trained.call and trained.call.function is call.function)
        if not (text and text.parts and (text.ends[0] > 1 or is_trained)):
            raise UnavailableError("no pass over a whole sequence was seen")

        def inputs(turn: int) -> Arrays:
            return references.in_first_form(chain[: turn + 1], text)

        return _Comparison(chain, text, whole, text.paths[0], inputs, text.ends[-1])


def _gives_text(call: ModelCall) -> bool:
    results = arrays_in(as_parts(call.result)).values()
    return any(array.dtype.kind == "i" and array.ndim == 2 and array.size > 2 for array in results)


class _Comparison:
    def __init__(
        self,
        chain: Sequence[Turn],
        text: Text,
        whole: Forward,
        path: Path,
        inputs: Callable[[int], Arrays],
        most: int,
    ) -> None:
        """`inputs` are for the whole pass up to a turn, which may have `most` positions."""
        self._chain, self._text, self._whole = chain, text, whole
        self._path, self._inputs = path, inputs
        last = int((text.ends <= most).sum()) - 1
        if last < 1 or all(part.shape[1] > 1 for part in text.parts):
            raise UnavailableError(_NO_STEPS)
        self._wanted = {turn: self._whole_at(turn) for turn in dict.fromkeys((0, 1, last))}

    def _whole_at(self, turn: int) -> Array:
        """By sample, position and feature, for the positions of that turn."""
        output = self._whole.predict(self._inputs(turn))
        features = output.shape[1 if self._text.axes[1] == 2 else -1] if output.ndim > 1 else 1
        arranged = self._arranged(output, features, self._text.ends[turn])
        if arranged is None:
            raise UnavailableError("the model gives no output for each position")
        return arranged

    def _arranged(self, output: Array, features: int, length: int) -> Array | None:
        count = len(self._text.parts[0])
        if output.size not in (count * features, count * length * features):
            return None
        if output.ndim == 3:
            output = np.moveaxis(output, self._text.axes, (0, 1))
        elif self._text.axes[0]:
            output = output.reshape(-1, count, features).swapaxes(0, 1)
        return output.reshape(count, -1, features) if features in (1, output.shape[-1]) else None

    def _changes(
        self, turn: int, output: Array | None, wanted: Array | None = None
    ) -> Array | None:
        """For the sample that agrees best: others may have had a padded prompt."""
        wanted = self._wanted[turn] if wanted is None else wanted
        length = self._text.parts[turn].shape[1]
        given = None if output is None else self._arranged(output, wanted.shape[2], length)
        if given is None:
            return None
        shared = min(given.shape[1], wanted.shape[1])
        changes = abs(given[:, -shared:] - wanted[:, -shared:]) / (abs(wanted).max() or 1)
        return np.asarray(min(np.nan_to_num(changes, nan=1), key=np.max))

    def _agrees(
        self, turn: int, outputs: Sequence[Array | None], wanted: Array | None = None
    ) -> bool:
        changes = (self._changes(turn, output, wanted) for output in outputs)
        return any(one is not None and one.max() <= walks.FAINTEST for one in changes)

    def results(self) -> Sequence[Result]:
        for turn in self._wanted:
            call = self._chain[turn].call
            seen = list(_scores(call).values())
            is_whole = not call.batched and self._agrees(turn, seen)
            if not is_whole and (results := self._traced(turn)):
                return results
        words = f"its steps agree with one pass over the same {self._text.ends[turn]} positions"
        return verdicts.passed(NAME, words)

    def _traced(self, turn: int) -> Sequence[Result]:
        call, path = self._chain[turn].call, self._text.paths[turn]
        ran = call.batched or call
        step = Forward(ran.capture(ran.function), [path], call.site, settings=())
        with self._chain[turn].before.restored():
            trace = step.traced({})
        # Either may go on from the scores: to scale them, to normalise them, or to pick one.
        values = [v for v in values_of(trace) if v.is_float and v.op]
        fitting = [v for v in values if self._changes(turn, v.array) is not None]
        if not fitting:
            raise UnavailableError("the steps give no output like that of the whole pass")
        reference, end = self._whole.traced(self._inputs(turn)), self._text.ends[turn]
        for scores in _last_steps(reference.outputs[self._whole.output]):
            wanted = self._arranged(scores, self._wanted[turn].shape[2], end)
            if self._agrees(turn, [value.array for value in fitting], wanted):
                return ()
        self._require_faithful(turn, trace)
        last = next((v for v in trace.outputs.values() if v in fitting), fitting[-1])
        if any(map(draws, ops_behind(last))):
            raise UnavailableError("the steps draw random numbers")
        changes = self._changes(turn, last.array)
        assert changes is not None
        whole = walks.Whole(reference, [self._path], is_end=True)
        what = f"at position {end - 1}, its outputs and those of one pass over all {end}"
        results = _parted(whole, trace, [path], last, changes, what, call.site)
        if results and turn and not self._chain[turn].is_carried:
            self._name_the_call(results[0], turn)
        return results

    def _require_faithful(self, turn: int, trace: Trace) -> None:
        call = self._chain[turn].call
        seen = {} if call.batched else _scores(call)
        for path, array in seen.items():
            again = trace.outputs[path].array if path in trace.outputs else None
            if again is not None and verdicts.effect(array, again) > _UNLIKE:
                raise UnfaithfulError("a step gave another result when it was run again")
        first, later = self._wanted[0], self._wanted[max(self._wanted)]
        is_positional = later.shape[1] > first.shape[1]
        if is_positional and verdicts.effect(first, later[:, : first.shape[1]]) > _UNLIKE:
            raise UnavailableError("the whole pass is not causal, so steps cannot agree with it")

    def _name_the_call(self, finding: Result, turn: int) -> None:
        """With no state, calls are steps only after a prompt, or if each gets the last's pick."""
        picks = zip(self._chain, self._text.parts[1:], strict=False)
        is_fed = all(
            any(
                np.array_equal(one.argmax(-1).ravel(), part.ravel())
                for one in _scores(t.call).values()
            )
            for t, part in picks
        )
        if len(self._text.parts) < 4 or not (self._text.ends[0] > 1 or is_fed):
            raise UnavailableError(_NO_STEPS)
        assert isinstance(finding, Finding)
        finding.cause, finding.labels = self._chain[turn].call.site.span, ()
        finding.notes = ("this call is given no state that the call before it made",)
        finding.fix = "keep the state that each step returns, and give it to the next"


def _scores(call: ModelCall) -> Arrays:
    return predictions(arrays_in(as_parts(call.result)))


def _last_steps(value: Value) -> Iterator[Array]:
    """An output, and what it was made from by itself, back to the last layer."""
    while value.array is not None:
        yield value.array
        alike = [one for one in parents(value) if one.shape == value.shape]
        if len(alike) != 1 or not value.op or value.op.kind not in (Kind.ELEMENTWISE, Kind.ALONG):
            return
        value = alike[0]


def compare(whole: Forward, steps: Forward) -> Sequence[Result]:
    """For steps that are given as one function of the whole sequence."""
    wanted, given = whole.predict({}), steps.predict({})
    if wanted.shape != given.shape:
        raise UnavailableError(f"the model gives {wanted.shape}, and the steps {given.shape}")
    changes = abs(given - wanted)[0] / (abs(wanted).max() or 1)
    results: Sequence[Result] = ()
    if changes.max() > walks.FAINTEST:
        trace, what = steps.trace, "their outputs and those of one pass"
        parts = (trace, list(steps.contents), trace.outputs[steps.output], np.atleast_2d(changes))
        results = _parted(walks.Whole(whole.trace, whole.contents), *parts, what, steps.site)
    return results or verdicts.passed(NAME, "the steps agree with one pass")


def _parted(
    whole: walks.Whole,
    steps: Trace,
    contents: Sequence[Path],
    last: Value,
    changes: Array,
    what: str,
    site: Site,
) -> Sequence[Result]:
    change = float(changes.max())
    # A step that lags makes only numbers that the whole pass has too, at an earlier position.
    op = whole.parting(steps, contents, last, "end") or (last.op if change > _PLAIN else None)
    if op is None or (not whole.is_exact and change < whole.rounding):
        return ()
    verdicts.refuse_if_meant(op)
    message = (
        f"step by step, the model parts from its whole pass in {op.name}: "
        f"{what} differ by up to {verdicts.share(change)}"
    )
    title = "Which outputs (across) of which of the step's positions (down) differ"
    return [
        verdicts.found(NAME, message, _FIX, op, site, change=change),
        verdicts.picture(title, changes),
    ]
