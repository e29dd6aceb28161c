"""Runs the rehearsal, and gathers the lines of its checklist."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from nnvet.machine import disk, git
from nnvet.machine.gpu import Meter
from nnvet.machine.host import find_host
from nnvet.machine.rules.low_gpu_utilisation import judge_gpu
from nnvet.model.errors import InputError
from nnvet.model.events import NonFinite, Step
from nnvet.model.findings import Report, Status
from nnvet.model.rehearsal import GLANCE_S, LEAST_BATCHES, Extent, Rehearsal
from nnvet.report.alerts import alert
from nnvet.report.outputs import Outputs
from nnvet.runner.run import Ending
from nnvet.runner.script import Target
from nnvet.runner.session import UNEXPLAINED_CRASH, Session
from nnvet.runner.trials.attached import AttachedTrial
from nnvet.runner.trials.capture import NO_LIMIT_S
from nnvet.runner.trials.trial import Halt
from nnvet.source.frames import is_users, site_of_error
from nnvet.source.loops import draws_one_by_one
from nnvet.source.silencing import is_silenced
from nnvet.source.text import where
from nnvet.tools.preflight import artefacts, data
from nnvet.tools.preflight.checkpoints import load_saved, writer_of
from nnvet.tools.preflight.loops import cut_short
from nnvet.tools.preflight.rules import checklist, results, short_run
from nnvet.tools.probe.apart import Apart
from nnvet.tools.probe.base import Reruns
from nnvet.tools.probe.command import add_to
from nnvet.tools.probe.probing import Probing, all_probes

# File times come from a coarser clock than `time.time`.
_CLOCK_SLACK_S = 0.01


class Preflight(AttachedTrial):
    def __init__(
        self,
        target: Target,
        outputs: Outputs,
        extent: Extent,
        files: Sequence[Path],
        contract: Path | None,
    ) -> None:
        self._seconds, self._contract = extent.seconds, contract
        session = Session(folder=target.folder)
        self._host = find_host(session.config)
        # What the user named is checked first, so that a wrong name costs no rehearsal.
        self._data = data.check_files(files, contract, are_chosen=True) if files else None
        self._apart = Apart()
        super().__init__(target, session, outputs)  # before the meter starts a GPU's driver
        self._meter, self._record = Meter(), session.record
        least_s = GLANCE_S if self._meter.has_gpu else 0
        self._rehearsal = Rehearsal(self._record, extent, least_s, draws_one_by_one)
        self._trained_at: float | None = None
        self._saw_non_finite = self._is_blameless = False

    def rehearse(self) -> int:
        self._record.listen(NonFinite, self._note_non_finite, first=True)
        self._record.listen(Step, self._note_step)
        cut_short(self._rehearsal, self.patches)
        self._probing = Probing(all_probes(), NO_LIMIT_S, is_rehearsal=True)
        self._probing.attach(self)
        status = self.run(self._seconds)
        return self.own_status if self._is_blameless else status

    def _note_non_finite(self, event: NonFinite) -> None:
        self._saw_non_finite = True

    def _note_step(self, step: Step) -> None:
        self._trained_at = self._trained_at or time.time() - _CLOCK_SLACK_S
        if step.number >= LEAST_BATCHES:
            self._meter.read()

    def judge(self, ending: Ending) -> Report:
        rehearsal, error = self._rehearsal, ending.error
        is_halted = isinstance(error, Halt)
        estimate = None if error or rehearsal.is_endless else rehearsal.clock()
        # A script that was cut short has not shown how its training ends.
        is_whole = error is None and not rehearsal.cuts
        conclusions = self._probing.conclusions(ending)  # while the framework is still watched
        watched = self.session.report() if is_halted else self.session.finish(is_whole)
        excuse = self._excuse(ending)
        self._is_blameless = bool(excuse) and not ending.interrupted
        if excuse and not is_halted and not ending.interrupted:
            watched.findings = artefacts.without_crash(watched.findings, error)
        saved = [] if is_halted else load_saved(self.scratch, self._trained_at or 0)
        written = self._judge_results(error, is_excused=bool(excuse))
        is_explained = bool(written.findings) or not any(
            check.name == UNEXPLAINED_CRASH for check in watched.checks
        )
        files = data.files_read(self.scratch)
        sources = _users_sources()
        parts = [
            self._data or data.check_files(files, self._contract, are_chosen=False),
            short_run.judge(rehearsal, error, excuse, is_explained),
            judge_gpu(self._meter.summary(), None),
            results.judge_failed_transfer(None if excuse or not self._trained_at else error)
            or results.judge_checkpoints(saved, estimate, sources, is_over=error is None),
            checklist.judge_numbers(self._record, watched, self._saw_non_finite),
            written,
            self._judge_git(sources),
            checklist.judge_time(estimate, self._host),
        ]
        watched.checks = [
            check
            for check in watched.checks
            if check.status is not Status.PASSED and check.name != UNEXPLAINED_CRASH
        ]
        self.add_gaps(watched)
        ignored = self.session.config.words("ignore")
        if error is None:
            reruns = Reruns(self.target, self._seconds, alert, watched.findings)
            self._apart.follow_up(conclusions, reruns, self._sandbox.unconfined)
        # A probe that does not apply leaves no doubt about this script.
        add_to(watched, [one for one in conclusions if one.applies], ignored)
        for part in parts:
            part.findings = [one for one in part.findings if not is_silenced(one, ignored)]
        report = checklist.conclude(watched, parts, is_complete=error is None)
        report.extras["preflight"] |= {"estimated_seconds": estimate, **short_run.facts(rehearsal)}
        return replace(report, title=f"nnvet preflight {' '.join(self.target.words)}")

    def _excuse(self, ending: Ending) -> str:
        """Why the script did not end, if that is the rehearsal's doing and not its own."""
        error = ending.error
        if isinstance(error, Halt):
            return f"it was stopped after {self._seconds:g} s, at {where(error.site.span)}"
        if error is None or ending.interrupted:
            return "" if error is None else "it was interrupted"
        reason = self.excuse(error)
        reason = reason or artefacts.of_cutting(error, self._rehearsal.cuts.values())
        return reason and f"it stopped at {where(site_of_error(error).span)}: {reason}"

    def _judge_results(self, error: BaseException | None, is_excused: bool) -> Report:
        scratch = self.scratch
        written = scratch.written()
        files = [
            results.Written(real, copy.stat().st_size, writer_of(real, scratch))
            for real, copy in written.items()
        ]
        refused = {path: why for path, why in scratch.refused.items() if path not in written}
        largest = max(files, key=lambda file: file.size, default=None)
        free = disk.free_bytes(largest.path) if largest else 0
        fault = results.judge_refusals(refused, None if is_excused else error)
        return fault or results.judge_room(files, free, self._rehearsal, self._host)

    def _judge_git(self, sources: list[Path]) -> Report:
        try:
            root = git.root_of(self.target.folder)
            tracked = git.tracked_files(root)
            changed = git.changed_files(root)
        except InputError as error:
            return checklist.unchecked("git", str(error))
        new = [file for file in sources if file.is_relative_to(root) and file not in tracked]
        return checklist.judge_git([*changed, *(str(file.relative_to(root)) for file in new)])


def _users_sources() -> list[Path]:
    # Not `getattr`, which makes a lazy module import its parts.
    modules = [module for module in list(sys.modules.values()) if isinstance(module, ModuleType)]
    files = (vars(module).get("__file__") for module in modules)
    paths = {Path(file).resolve() for file in files if isinstance(file, str) and is_users(file)}
    return sorted(path for path in paths if path.suffix == ".py" and path.is_file())
