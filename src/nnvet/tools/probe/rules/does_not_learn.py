"""The model does no better than a constant guess, and one change to the script cures that."""

from collections.abc import Iterator
from contextlib import suppress

from nnvet.analysis.wording import counted, listed
from nnvet.engine.capture import UnavailableError
from nnvet.tools.probe.base import FollowUp, Probe, Result, Watched
from nnvet.tools.probe.learning import layers, pairing, scales, settings, weights
from nnvet.tools.probe.learning.search import CHECK, Search, may_learn_blindly
from nnvet.tools.probe.learning.skill import skill_text
from nnvet.tools.probe.learning.training import LEARNT, PLAIN, Progress, Training
from nnvet.tools.probe.learning.variant import Variant

_FEWEST_STEPS = 20  # no setting, good or bad, shows in fewer
_REHEARSAL_STEPS = 300  # of the real script, in which a small model learns something
_FEWEST_TO_PAIR = 64  # samples
# Where faults come in series, the earlier is named.
_VARIANTS = (
    scales.scales,
    layers.last_activation,
    layers.losses,
    weights.initialisation,
    layers.hidden_activations,
    weights.frozen,
    settings.abnormal_settings,
    settings.loss_terms,
    settings.rates,
    pairing.reorderings,
)


class Learning(Probe):
    name = CHECK
    rank = 10

    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self._training = watched.listener(Training)

    def conclude(self) -> Iterator[Result | FollowUp]:
        training, watched = self._training, self.watched
        if watched.is_rehearsal:
            if not (variants := [one for one in self._variants() if _is_evident(one)]):
                raise UnavailableError("training was cut short, and no setting is abnormal")
            yield Search(variants, type(self), _REHEARSAL_STEPS, None, self._notes())
            return
        if len(training.steps) < _FEWEST_STEPS:
            raise UnavailableError(
                f"{counted(len(training.steps), 'step')} of training show little"
            )
        progress = training.progress
        state = f"after {progress.steps:,} steps {skill_text(progress.skill)}"
        variants = [] if progress.skill >= PLAIN else list(self._variants())
        if variants := [one for one in variants if self._may_tell(one, progress)]:
            steps = None if watched.is_whole else progress.steps
            yield Search(variants, type(self), steps, progress, self._notes())
        elif progress.skill >= LEARNT:
            yield self.passed(state)
        else:
            raise UnavailableError(f"{state}, but the task may be hard or the run short")

    def _variants(self) -> Iterator[Variant]:
        for variants in _VARIANTS:
            yield from (one for one in variants(self._training) if one.can_run)

    def _may_tell(self, variant: Variant, progress: Progress) -> bool:
        """Whether it is worth a run: its success would have to mean a fault."""
        if progress.skill >= LEARNT:
            return variant.is_defect
        if variant.reason == pairing.PAIRING:
            return not progress.reference and progress.samples >= _FEWEST_TO_PAIR
        if variant.is_abnormal:
            return bool(progress.reference) or may_learn_blindly(progress)
        # A model that is still gaining, or is as good as the simple learner, is healthy.
        is_behind = max(progress.skill, 0) < progress.reference / 3
        return is_behind and progress.is_stalled and self.watched.is_whole

    def _notes(self) -> tuple[str, ...]:
        training, notes = self._training, []
        with suppress(UnavailableError):
            guess, first = training.guess_loss, next(iter(training.curve.values()), None)
            if guess and first and first / guess > 3:
                notes.append(f"the first loss is {first:.3g}; a constant guess has {guess:.3g}")
        if norms := training.first_pass and training.first_pass.gradients:
            idle = [weight.full_name for weight, norm in norms.items() if not norm]
            which = (
                f"no gradient reached {listed(idle, 4)}" if idle else "all weights got a gradient"
            )
            notes.append(f"in the first step {which}")
        return tuple(notes)


def _is_evident(variant: Variant) -> bool:
    return variant.is_abnormal and variant.reason != pairing.PAIRING
