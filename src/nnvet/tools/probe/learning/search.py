"""Runs the script with one thing changed at a time, to find what keeps it from learning."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

from nnvet.engine.capture import UnavailableError, UnfaithfulError
from nnvet.model.changes import Change, SetSetting
from nnvet.model.figures import Curve
from nnvet.model.findings import Check, Finding, Label, Proposal, Severity, Status, Suspect
from nnvet.runner.run import Ending
from nnvet.runner.trials.capture import ScriptCapture
from nnvet.runner.trials.orders import Settings
from nnvet.tools.probe.base import FollowUp, Reruns, Result
from nnvet.tools.probe.learning.pairing import PAIRING
from nnvet.tools.probe.learning.skill import skill_text
from nnvet.tools.probe.learning.training import LEARNT, Progress, Training
from nnvet.tools.probe.learning.variant import Variant
from nnvet.tools.probe.probing import Probing

CHECK, CODE = "learning", "does-not-learn"
_SYMPTOMS = ("divergence", "unnormalised-input")  # of `nnvet run`
_GAIN = 0.2  # in skill; two seeds of one script differ by about half of this
_PATIENCE = 4  # times the unchanged run's time, for a changed one
_START_S = 60  # on top of that, since it may need a new Python

Cure = tuple[Variant, Progress]


class _Measuring(Probing):
    def result(self, ending: Ending) -> Progress | None:
        watched = self.watched
        watched.is_whole = ending.error is None
        if getattr(ending.error, "is_timed_out", False):
            return None
        # An edit may break the script in any way.
        with watched.calls.unwatched(), suppress(Exception):
            return watched.listener(Training).progress
        return None


def is_cure(before: Progress, after: Progress, is_abnormal: bool = True) -> bool:
    """Whether `after` has learnt what `before` could not, and not merely by heart.

    It must gain thrice as much or, if what was changed is abnormal, leave under half the error.
    """
    start = max(before.skill, 0)
    is_far_better = after.skill > 3 * start or (is_abnormal and 1 - after.skill < 0.4 * (1 - start))
    if after.skill < start + _GAIN or not is_far_better:
        return False
    is_clear = after.skill > LEARNT + 0.1 and may_learn_blindly(before)
    return bool(before.reference) or start >= LEARNT or is_clear


def may_learn_blindly(progress: Progress) -> bool:
    """Whether a fit would show something, though the simple learner found no pattern.

    Either it is the script's aim to fit its few samples, or they are too many to learn by heart.
    """
    return progress.epochs >= 100 or (progress.samples >= 200 and progress.epochs <= 30)


@dataclass
class Search(FollowUp):
    variants: Sequence[Variant]
    listener: type  # the probe
    steps: int | None  # to stop at, if the script does not end in time
    seen: Progress | None  # in the probes' own run, unless that was a rehearsal
    notes: tuple[str, ...]
    _tried: list[str] = field(default_factory=list)

    def run(self, reruns: Reruns) -> Iterator[Result]:
        known = [one for one in reruns.findings if one.severity is Severity.ERROR and one.cause]
        if other := next((one for one in known if one.code not in _SYMPTOMS), None):
            raise UnavailableError(f"{other.code} may be why the model does not learn")
        reruns.tell("the model may not be learning; running it again with one change at a time")
        self._reruns, self._end = reruns, time.monotonic() + reruns.seconds
        observer = _Measuring([self.listener], reruns.seconds / _PATIENCE)
        settings = Settings(steps=self.steps, observer=observer)
        self._capture = ScriptCapture(
            reruns.target, settings=settings, seconds=reruns.seconds, imports=reruns.imports
        )
        with self._capture:
            runs = [self.seen, self._capture.run().observed]
            if runs[1] is None:
                raise UnfaithfulError("the script did not train when it was run again")
            if runs[0] is None or not math.isclose(runs[0].skill, runs[1].skill, abs_tol=0.01):
                runs.append(self._capture.again.observed)  # it is not seeded
            self._before = max(filter(None, runs), key=lambda progress: progress.skill)
            is_learning = self._before.skill >= LEARNT
            cures = self._cures([one for one in self.variants if one.is_defect or not is_learning])
        yield from self._results(cures, {one.code for one in reruns.findings})

    def _try(self, variant: Variant) -> Progress | None:
        if time.monotonic() > self._end:
            raise UnavailableError("there was no time to try each change; raise --seconds")
        self._reruns.tell(f"trying it with {variant.change}")
        changes: list[Change] = [*variant.written]
        if new := dict(variant.arguments):
            parts = (word.rpartition("=") for word in self._reruns.target.args)
            words = tuple(name + sign + new.get(value, value) for name, sign, value in parts)
            changes.append(SetSetting("arguments", words))
        seconds = _PATIENCE * self._capture.run().seconds + _START_S
        try:
            outcome = self._capture.run(*changes, seconds=seconds)
        except ValueError:  # two of its edits overlap
            return None
        after: Progress | None = outcome.observed
        result = skill_text(after.skill) if after else f"it did not train ({outcome.error})"
        self._tried.append(f"with {variant.change}, {result}")
        return after

    def _cures(self, variants: Sequence[Variant]) -> list[Cure]:
        """What is abnormal is tried first, and the rest only if none of that helps."""
        orders = [one for one in variants if one.reason == PAIRING]
        others = [one.located(self._reruns) for one in variants if one.reason != PAIRING]
        others = [one for one in others if all(one.edits)]
        abnormal = [one for one in others if one.is_abnormal]
        if cures := self._each(abnormal) or self._unpaired(orders):
            return cures
        firsts = [next(same) for _, same in groupby(abnormal, lambda one: one.reason)]
        if len(firsts) > 1 and (cures := self._each([_joined(firsts)])):
            return cures
        return self._each([one for one in others if not one.is_abnormal])

    def _each(self, variants: Sequence[Variant]) -> list[Cure]:
        cures: dict[str, Cure] = {}
        for variant in variants:
            after = None if variant.reason in cures else self._try(variant)
            if after and is_cure(self._before, after, variant.is_abnormal):
                cures[variant.reason] = variant, after
        # One that leaves twice the error of another has only eased the fault.
        least = min((1 - after.skill for _, after in cures.values()), default=0)
        return [cure for cure in cures.values() if 1 - cure[1].skill < 2 * least + 0.05]

    def _unpaired(self, orders: list[Variant]) -> list[Cure]:
        """Undoes every reordering, and then lets each back in that does no harm."""

        def learnt(variants: list[Variant]) -> Progress | None:
            after = self._try(replace(_joined(variants), change=variants[0].change))
            is_paired = after and after.reference > _GAIN
            return after if after and (is_paired or is_cure(self._before, after)) else None

        if not orders or not (best := learnt(orders)):
            return []
        for variant in orders:
            rest = [one for one in orders if one is not variant]
            if rest and (after := learnt(rest)):
                orders, best = rest, after
        return [(orders[-1], best)]

    def _results(self, cures: list[Cure], known: set[str]) -> Iterator[Result]:
        before = self._before
        state = f"after {before.steps:,} steps {skill_text(before.skill)}"
        if not cures:
            tried = "; ".join(self._tried)
            detail = f"{state}, and no change did much better" + f": {tried}" * bool(tried)
            yield Check(
                CHECK, Status.PASSED if before.skill > _GAIN else Status.NOT_CHECKED, detail
            )
            return
        cures.sort(key=lambda cure: -cure[1].skill)
        variant, after = cures[0]
        series = {"as it is": before, **{f"with {one.change}": run for one, run in cures}}
        yield _figure(series)
        if variant.reason == "high-rate" and "divergence" in known:
            yield Check(CHECK, Status.FAILED, f"{state}; it learns with {variant.change}")
            return
        proof = f"{state}; with {variant.change}, {skill_text(after.skill)}"
        notes = [*self.notes, *["it gives every sample the same output"] * before.is_constant]
        if before.reference:
            notes.append(f"for a kernel regression on this data, {skill_text(before.reference)}")
        finding = Finding(
            CODE,
            Severity.WARNING,
            f"the model {'learns little' if before.skill > 0.1 else 'does not learn'}",
            fix="; or ".join(one.fix for one, _ in cures),
            evidence={"reason": variant.reason, "skill": before.skill, "changed": after.skill},
            notes=tuple(notes),
            explains=_SYMPTOMS if len(cures) == 1 and variant.reason.endswith("scale") else (),
            proposals=tuple(
                Proposal(one.written, one.fix) for one, _ in cures if one.is_remedy and one.written
            ),
            proof=proof,
        )
        if len(cures) > 1:
            finding.message += ", and each of several changes makes it learn"
            finding.evidence["reason"] = "several"
            finding.suspects = tuple(Suspect(one.span, one.fault) for one, _ in cures if one.span)
        elif variant.span:
            finding.message += f": {variant.fault}"
            finding.cause = variant.span
            changed = (edit.span for edit in variant.written if edit.span.line != variant.span.line)
            finding.labels = tuple(Label(span, "changed in the experiment") for span in changed)
        yield finding


def _joined(variants: Sequence[Variant]) -> Variant:
    return Variant(
        variants[0].reason,
        ", and ".join(one.fault for one in variants),
        " and ".join(one.change for one in variants),
        ", and ".join(one.fix for one in variants),
        variants[0].span,
        tuple(edit for one in variants for edit in one.edits),
        is_abnormal=True,
        is_remedy=all(one.is_remedy for one in variants),
        arguments=tuple(pair for one in variants for pair in one.arguments),
    )


def _figure(runs: dict[str, Progress]) -> Curve:
    steps = sorted({step for run in runs.values() for step in run.curve})
    series = {name: [run.curve.get(step, math.nan) for step in steps] for name, run in runs.items()}
    is_positive = not any(loss <= 0 for losses in series.values() for loss in losses)
    return Curve("Loss, with one thing changed", "step", steps, series, log_scale=is_positive)
