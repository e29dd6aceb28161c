"""In the script's process: what is trained against what, and how well that goes."""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnvet.adapters.batches import Loss
from nnvet.adapters.frameworks import FRAMEWORKS
from nnvet.analysis.lineage import ancestors, ops_behind
from nnvet.analysis.training.comparisons import Comparison, Pass, is_logarithm
from nnvet.analysis.training.scales import first_layers
from nnvet.analysis.training.terms import Term, terms_of
from nnvet.analysis.trees import Array
from nnvet.engine.capture import UnavailableError, run
from nnvet.model.errors import InputError
from nnvet.model.events import Backward, Step
from nnvet.model.graph import Op, Value
from nnvet.model.keras_events import LossCalled
from nnvet.model.kinds import Kind
from nnvet.tools.probe.base import Listener, Watched
from nnvet.tools.probe.batches import Batch, Batches
from nnvet.tools.probe.learning.reference import distinct, reference_skill
from nnvet.tools.probe.learning.skill import (
    PICKS,
    SQUARED,
    Targets,
    Task,
    is_constant,
    mean_loss,
)

# The skill from which a model has learnt, and that from which it plainly lacks nothing.
LEARNT, PLAIN = 0.5, 0.8
_ENOUGH_ROWS = 512  # to measure a skill to within about 0.05
_MOST_ELEMENTS = 1 << 22  # of the inputs that are looked at, and of the latest predictions
_STRETCHES = 8  # into which a curve is cut, to see past its noise


@dataclass(frozen=True)
class Progress:
    """Of one run. Plain data."""

    skill: float
    steps: int
    curve: dict[int, float]  # the loss by step
    is_stalled: bool  # whether the second half of the run gained nothing
    is_constant: bool
    samples: int  # different ones, among the batches that were kept
    epochs: float
    reference: float  # the skill of a simple learner


class Training(Listener):
    """Read it once the script has ended. What cannot be known raises `UnavailableError`."""

    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self.record = watched.record
        self.first_pass: Backward | None = None  # Keras on TensorFlow shows none
        self.keras_loss: Op | None = None  # behind it lies one op for each layer
        self._batches = watched.listener(Batches)
        self._latest: deque[tuple[int, Array, Array]] = deque()  # a step, predictions, targets
        self._batches.follow(self._keep)
        self.record.listen(Backward, self._differentiated)
        self.record.listen(LossCalled, self._compiled)

    def _differentiated(self, event: Backward) -> None:
        self.first_pass = self.first_pass or event

    def _compiled(self, event: LossCalled) -> None:
        self.keras_loss = self.keras_loss if self.record.step else event.op

    def _keep(self, batch: Batch) -> None:
        loss, latest = batch.loss, self._latest
        if batch.stream.training and loss and loss.prediction is not None:
            latest.append((batch.step, loss.prediction, loss.target))
            is_full = loss.prediction.size * len(latest) > _MOST_ELEMENTS
            if len(latest) > 1 and (is_full or loss.target.size * len(latest) > 4 * _ENOUGH_ROWS):
                latest.popleft()

    @cached_property
    def steps(self) -> list[Step]:
        steps = self.record.known_steps()
        if not steps:
            raise UnavailableError("no training step was seen")
        if len({step.optimizer.span for step in steps} - {None}) > 1:
            raise UnavailableError("several optimizers take part, so no one loss has to fall")
        return steps

    @cached_property
    def batches(self) -> list[Batch]:
        """Those whose inputs and targets are both known."""
        known = [batch for batch in self._batches.training if batch.loss]
        return [batch for batch in known if _form(batch) == _form(known[0])]

    @property
    def is_fit(self) -> bool:
        """Whether Keras's own loop trains it."""
        return bool(self.batches) and self.batches[0].stream.is_fed

    @cached_property
    def walk(self) -> Pass | None:
        return Pass(self.first_pass.loss, self.first_pass.gradients) if self.first_pass else None

    @cached_property
    def comparison(self) -> Comparison | None:
        """The first in the traced pass. A product or a pick counts only of log-probabilities."""
        for found in self.walk.comparisons() if self.walk else ():
            if found.op.name not in PICKS or is_logarithm(found.prediction):
                return found
        return None

    @property
    def prediction(self) -> Value | None:
        if self.keras_loss:
            return self.keras_loss.inputs[0]
        return self.comparison.prediction if self.comparison else None

    @property
    def has_embedding(self) -> bool:
        ops = ops_behind(self.prediction) if self.prediction else []
        return any(op.kind in (Kind.EMBEDDING, Kind.GATHER, Kind.INDEX) for op in ops)

    @cached_property
    def loss(self) -> Loss:
        found = self.comparison
        known = self.batches[0].losses if self.batches else []
        if self.is_fit and len(known) > 1:
            raise UnavailableError("the model has several outputs, with a loss for each")
        if known and (self.is_fit or (found and found.target.array is None)):
            return known[0]
        if found is None or found.target.array is None:
            raise UnavailableError("the loss holds no output against a target from the data")
        op = found.op
        expects = "log-probabilities" if is_logarithm(found.prediction) else ""
        meaning = op.args.get("expects", expects), op.args.get("ignore_index")
        return Loss(op.name, op.site, found.target.array, found.prediction.array, *meaning)

    @cached_property
    def pairs(self) -> tuple[Array | None, Array]:
        """Inputs and their targets, as the model got them."""
        batches = self.batches
        if batches and _form(batches[0])[1] == self.loss.target.shape[1:]:
            batches = batches[: _MOST_ELEMENTS // batches[0].main.size + 1]
            targets = [batch.target for batch in batches if batch.target is not None]
            return np.concatenate([batch.main for batch in batches]), np.concatenate(targets)
        given = (data.array for _, data in first_layers(self.walk)) if self.walk else iter(())
        return next(given, None), self.loss.target

    @cached_property
    def targets(self) -> Targets:
        targets = self._targets_of(self.pairs[1])
        if targets is None or not targets.rows.std(0).any():
            raise UnavailableError("the targets are all the same, or do not match the outputs")
        first = self.batches[:4]
        are_fixed = len({np.asarray(one.target).tobytes() for one in first}) == 1
        if are_fixed and len({one.main.tobytes() for one in first}) == 4:
            raise UnavailableError("each batch has the same targets, as in a contrastive loss")
        if self.loss.kind == "mul" and targets.task is Task.VALUES:
            raise UnavailableError("the loss weighs log-probabilities, as a policy gradient does")
        return targets

    def _targets_of(self, targets: Array) -> Targets | None:
        given = self.loss.target.shape
        shape = self.prediction.shape if self.prediction else given
        sizes = [size if size > 0 else own for size, own in zip(shape, (*given, 1), strict=False)]
        width = math.prod(sizes[1:]) / math.prod(given[1:])
        if self.loss.ignored is not None:
            targets = np.where(targets == self.loss.ignored, -1, targets)
        return Targets.of(targets, int(width * targets.size))

    @cached_property
    def other_terms(self) -> dict[Term, Value]:
        """The numbers that are added to the loss on the targets, such as a penalty."""
        if not (self.first_pass and self.comparison):
            return {}
        prediction = self.comparison.prediction
        found: dict[Term, Value] = {}
        for term in terms_of(self.first_pass.loss):
            if term.join and isinstance(part := term.part, Value) and not part.shape:
                is_added = prediction in ancestors(*term.join.inputs)
                found |= {term: part} if is_added and prediction not in ancestors(part) else {}
        return found

    @cached_property
    def curve(self) -> dict[int, float]:
        known = {step.number: step.loss for step in self.steps if step.loss is not None}
        return known or self._curve_of_gradients()

    def _curve_of_gradients(self) -> dict[int, float]:
        """A compiled step that returns no loss has to be opened."""
        streams = [stream for stream in self._batches.streams if stream.training]
        call = streams[-1].latest.call if streams and streams[-1].latest else None
        inner = [one for one in call.inside() if one.sort == "differentiated"] if call else []
        first = self.first_pass.loss.stats if self.first_pass else None
        if not (inner and first):
            return {}
        last = inner[0].result[0] if isinstance(inner[0].result, tuple) else inner[0].result
        return {0: first.mean, self.steps[-1].number: float(last)}

    @cached_property
    def guess_loss(self) -> float | None:
        """The script's loss for a constant guess. Its first step tells the loss's units."""
        loss, rows = self.loss, self.targets.rows
        kind = "l1" if loss.kind == "sub" and self._is_followed_by("abs") else loss.kind
        if self.targets.task is Task.CLASSES and kind in (*SQUARED, "binary_cross_entropy"):
            rows = self.pairs[1].reshape(len(rows), -1)
        guess = mean_loss(kind, rows, None, "")
        if self.is_fit or guess is None:
            return guess
        first = self._targets_of(loss.target)
        if loss.prediction is None or first is None or not self.curve or min(self.curve):
            return None
        rows = first.rows if rows.ndim == 1 else loss.target.reshape(len(first.rows), -1)
        error = mean_loss(kind, rows, _classes_last(loss.prediction, loss.target), loss.expects)
        own = self.curve[0] - sum(one.stats.mean for one in self.other_terms.values() if one.stats)
        return guess * own / error if error else None

    def _is_followed_by(self, name: str) -> bool:
        assert self.walk and self.comparison
        return any(op.name == name for op in self.walk.users.get(self.comparison.op.outputs[0], ()))

    def _final_outputs(self) -> tuple[Array, Array] | None:
        """With their targets. Keras's model is asked again, unless JAX has its weights."""
        inputs, targets = self.pairs
        if self.is_fit and inputs is not None and self.watched.is_whole:
            rows = slice(None, None, len(inputs) // _ENOUGH_ROWS + 1)
            model = self.batches[0].stream.model
            subject = FRAMEWORKS["keras"].subject(model, (inputs[rows],))
            with suppress(InputError):  # it takes several inputs
                results = run(subject).values.values() if subject else ()
                return next(((one, targets[rows]) for one in results), None)
        late = [one[1:] for one in self._latest if one[0] >= 0.7 * self.record.step]
        late = [one for one in late if one[0].shape[1:] == late[-1][0].shape[1:]]
        if not late or self.loss.kind in PICKS:
            return None
        outputs, targets = (np.concatenate(side) for side in zip(*late, strict=True))
        return _classes_last(outputs, targets), targets

    @cached_property
    def progress(self) -> Progress:
        with np.errstate(all="ignore"):
            return self._progress()

    def _progress(self) -> Progress:
        levels, guess = _levels(list(self.curve.values())), self.guess_loss
        # The best stretch counts, since a sweep may end on a bad setting.
        skills = [max(1 - level / guess for level in levels)] if guess and levels else []
        is_plain = bool(skills) and PLAIN < skills[0] <= 1
        final = None if is_plain else self._final_outputs()
        if (
            final
            and (wanted := self._targets_of(final[1]))
            and not final[0].size % len(wanted.rows)
        ):
            is_fair = bool(skills) and skills[0] <= 1 and self.fits_targets
            are_scores = self.loss.expects in ("logits", "log-probabilities")
            skills = [*skills[: int(is_fair)], wanted.skill(final[0], are_scores)]
        if not skills:
            raise UnavailableError(f"nnvet knows no constant guess for the loss {self.loss.kind}")
        skill, inputs = max(skills), self.pairs[0]
        reference = reference_skill(inputs, self.targets) if skill < LEARNT else 0
        samples = len(distinct(inputs)) if inputs is not None else 0
        gain = min(levels[: len(levels) // 2 + 1]) - min(levels[-2:]) if levels else 0
        return Progress(
            skill,
            self.record.step,
            self.curve,
            is_stalled=not gain > 0.03 * abs(min(levels, default=0)),
            is_constant=bool(final and is_constant(final[0])),
            samples=samples,
            epochs=self.record.step * len(self.loss.target) / max(samples, 1),
            reference=reference,
        )

    @property
    def fits_targets(self) -> bool:
        """Whether the loss is least where the outputs are the targets."""
        kind, targets = self.loss.kind, self.targets
        if kind == "binary_cross_entropy":
            return targets.task is Task.CLASSES or bool((abs(targets.rows - 0.5) <= 0.5).all())
        if kind in ("cross_entropy", "kl_divergence"):
            return targets.task is Task.CLASSES
        is_signed = targets.task is not Task.VALUES or bool((abs(targets.rows) == 1).all())
        return is_signed or not kind.endswith("hinge")


def _form(batch: Batch) -> tuple[tuple[int, ...], tuple[int, ...]]:
    assert batch.target is not None
    return batch.main.shape[1:], batch.target.shape[1:]


def _classes_last(outputs: Array, targets: Array) -> Array:
    """PyTorch has them second."""
    is_second = outputs.ndim > targets.ndim > 1 and outputs.shape[2:] == targets.shape[1:]
    return np.moveaxis(outputs, 1, -1) if is_second else outputs


def _levels(losses: Sequence[float]) -> list[float]:
    """The mean of each stretch."""
    stretches = np.array_split(losses, min(_STRETCHES, len(losses))) if losses else []
    return [float(np.nan_to_num(one.mean(), nan=math.inf, posinf=math.inf)) for one in stretches]
