"""Save, load and go on, against never stopping."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nnvet.adapters.calls import ModelCall
from nnvet.analysis.wording import counted, listed
from nnvet.engine.capture import UnavailableError
from nnvet.model.changes import SetSetting
from nnvet.model.figures import Curve
from nnvet.model.findings import Check, Finding, Label, Severity, Status
from nnvet.runner.run import Ending
from nnvet.runner.trials.capture import NO_LIMIT_S, ScriptCapture
from nnvet.runner.trials.orders import Settings
from nnvet.runner.trials.trial import Trial
from nnvet.tools.probe.base import FollowUp, Probe, Reruns, Result, Watched
from nnvet.tools.probe.probing import REHEARSAL, Probing
from nnvet.tools.probe.resuming.comparison import COMPARED_STEPS, Resumption, built_at
from nnvet.tools.probe.resuming.history import History, Load, Story

CODE = "resume"
_HINT = "--resume-with gives the arguments that make it resume"


class Resume(Probe):
    name = CODE

    def __init__(self, watched: Watched) -> None:
        super().__init__(watched)
        self._history = watched.listener(History)

    @property
    def awaits_ending(self) -> bool:
        return self._history.story.save is None

    def conclude(self) -> Iterator[Result | FollowUp]:
        history, story, watched = self._history, self._history.story, self.watched
        for load in story.loads:
            if story.first and load.save and load.sequel:
                resumption = Resumption(story, story.first, load.save, story, load.sequel)
                if resumption.is_meant or CODE in watched.intents:
                    yield from _judge(resumption, load)
                    return
        if story.save is None:
            raise UnavailableError("the script saved nothing once it had trained")
        if not (history.is_expectant or watched.resume_arguments):
            raise UnavailableError(f"the script did not look for what it saves; {_HINT}")
        yield _StopAndResume(watched.resume_arguments, watched.is_rehearsal)


@dataclass
class _Slot(Probing):
    """One of two runs. The first leaves its files in `folder` as of its first save."""

    folder: Path = Path()
    is_second: bool = False

    def start(self, trial: Trial) -> None:
        super().start(trial)
        self._history, self._is_kept = self.watched.listener(History), self.is_second
        for file in self.folder.rglob("*") if self.is_second else ():
            if file.is_file():
                real = Path(self.folder.anchor, file.relative_to(self.folder))
                real.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, real)
                self._history.inherited.add(real)
        self.watched.calls.before.append(self._before)

    def _before(self, call: ModelCall) -> None:
        story = self._history.story
        if story.save and not self._is_kept:
            self._keep_files()
        begun = story.first if self.is_second else story.save
        if begun and story.steps >= begun.step + COMPARED_STEPS:
            self._trial.stop()

    def _keep_files(self) -> None:
        self._is_kept = True
        with self.watched.redirection.paused():
            for real, copy in self._trial.scratch.written().items():
                kept = self.folder / real.relative_to(real.anchor)
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(copy, kept)

    def result(self, ending: Ending) -> Story:
        if not self._is_kept:
            self._keep_files()
        return self._history.story


@dataclass
class _StopAndResume(FollowUp):
    arguments: tuple[str, ...]
    is_rehearsal: bool

    def run(self, reruns: Reruns) -> Iterator[Result]:
        reruns.tell("stopping the script at its first checkpoint, and resuming it")
        with tempfile.TemporaryDirectory(prefix="nnvet-") as name:
            folder, seconds = Path(name).resolve(), max(reruns.seconds / 2, REHEARSAL.seconds)
            first, second = (
                _Slot(
                    (), seconds, is_rehearsal=self.is_rehearsal, folder=folder, is_second=is_second
                )
                for is_second in (False, True)
            )
            settings = Settings(is_fresh=True, observer=first)
            with ScriptCapture(
                reruns.target, settings=settings, seconds=NO_LIMIT_S, writable=[folder]
            ) as capture:
                earlier: Story = capture.run().observed or Story()
                words = SetSetting("arguments", (*reruns.target.args, *self.arguments))
                outcome = capture.run(SetSetting("observer", second), words)
        later: Story = outcome.observed or Story()
        if not (earlier.first and earlier.save):
            raise UnavailableError("the script saved nothing when it was run again")
        if outcome.error_type and not later.steps:
            place = outcome.frames[0] if outcome.frames else None
            message = f"started from its own checkpoint, the script fails: {outcome.error}"
            fix = "make the load read what the save writes"
            yield Finding(CODE, Severity.ERROR, message.partition("\n")[0], place, fix=fix)
            return
        for load in later.loads[:1]:
            assert load.sequel is not None
            resumption = Resumption(earlier, earlier.first, earlier.save, later, load.sequel)
            # To load by itself what it saves in mid-run shows what the script means.
            if resumption.is_meant or (earlier.save.sequel and resumption.restored):
                yield from _judge(resumption, load)
                return
        raise UnavailableError(
            f"started again, it did not train on from what it had saved; {_HINT}"
        )


def _judge(resumption: Resumption, load: Load) -> Iterator[Result]:
    save, lost = resumption.save, resumption.lost()
    effects = [
        resumption.other_rate,
        "it gets the run's first batches again" * resumption.repeats_data,
    ]
    effect = ", and ".join(filter(None, effects))
    experiment = f"saved after {counted(save.step, 'step')} and loaded"
    if not (lost or effect):
        yield Check(
            CODE, Status.PASSED, f"{experiment}, the run goes on from the state that it had"
        )
        return
    names = list(dict.fromkeys(f"`{one.name}`" if one.scope.file else one.name for one in lost))
    what = f"{listed(names, 4)} {'starts' if len(names) == 1 else 'start'} afresh" if lost else ""
    cause = load.span
    if lost:
        built = resumption.later.optimizer if lost[0].is_optimizer else None
        cause = built_at(lost[0]) or built or save.span
    places = ((save.span, "saved here"), (load.span, "loaded here"))
    yield Finding(
        CODE,
        Severity.WARNING,
        f"a resumed run is not the run that stopped: {what or effect}",
        cause=cause,
        fix=f"save {listed(names, 4)} with the weights, and load it all back"
        if lost
        else "save the counts that set the rate and the place in the data, and go on from them",
        labels=tuple(Label(span, text) for span, text in places if span),
        proof=f"{experiment}: {effect or 'its state is not the one that was saved'}",
        evidence={"left_out": [piece.name for piece in lost], "step": save.step},
    )
    unbroken, resumed = resumption.rates
    before = [rate or 0.0 for rate in resumption.earlier.rates[: save.step]]
    if resumption.other_rate:
        series = {"resumed": before + resumed, "never stopped": before + unbroken}
        steps = range(len(before) + len(resumed))
        padded = {k: [*v, *[float("nan")] * len(steps)][: len(steps)] for k, v in series.items()}
        yield Curve("Learning rate", "step", list(steps), padded, marked=save.step)
