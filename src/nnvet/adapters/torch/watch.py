"""The PyTorch adapter: puts the tracer, the hooks and the sensors together."""

import os

import torch

from nnvet.adapters.torch.hooks.collectives import Collectives
from nnvet.adapters.torch.hooks.construction import Construction
from nnvet.adapters.torch.hooks.functions import FunctionCalls
from nnvet.adapters.torch.hooks.joining import job_name, when_joined
from nnvet.adapters.torch.hooks.loop import Loop
from nnvet.adapters.torch.hooks.modules import ModuleCalls
from nnvet.adapters.torch.hooks.probation import Probation
from nnvet.adapters.torch.replay.crashes import Crashes
from nnvet.adapters.torch.sensors.batches import Batches
from nnvet.adapters.torch.sensors.coverage import Coverage
from nnvet.adapters.torch.sensors.gradient_coverage import Feeding
from nnvet.adapters.torch.sensors.graphs import Graphs
from nnvet.adapters.torch.sensors.guard import Guard
from nnvet.adapters.torch.sensors.modes import Modes
from nnvet.adapters.torch.sensors.ownership import Ownership
from nnvet.adapters.torch.sensors.phases import Phases
from nnvet.adapters.torch.sensors.replicas import Replicas
from nnvet.adapters.torch.sensors.schedules import Schedules
from nnvet.adapters.torch.sensors.scores import Scores
from nnvet.adapters.torch.sensors.update_cycle import Cycle
from nnvet.adapters.torch.sensors.workers import Workers
from nnvet.adapters.torch.trace.bad_index import explain_stopped_device
from nnvet.adapters.torch.trace.devices import has_stopped
from nnvet.adapters.torch.trace.tracer import Tracer, live_tracers
from nnvet.adapters.torch.trace.unheard import failures_to_try
from nnvet.model.events import Crash, Joined
from nnvet.model.graph import Value
from nnvet.model.record import Record
from nnvet.model.replica import Leaving, Resumed


class TorchAdapter:
    def __init__(self, record: Record) -> None:
        self.tracer = tracer = Tracer(record)
        self.sensors = tracer.sensors
        self._crashes = Crashes(tracer)
        self._joins = 0
        self._is_rank = False
        try:
            Construction(tracer)
            ModuleCalls(tracer, self.sensors)
            self.loop = Loop(tracer, self.sensors)
            for kind in (Batches, Phases, Scores, Feeding, Modes, Workers):
                self.sensors.add(kind(tracer))
            for in_loop in (Schedules, Cycle, Graphs, Ownership):
                self.sensors.add(in_loop(tracer, self.loop))
            self._guard = Guard(tracer, self.loop)
            self.sensors.add(self._guard)
            tracer.start(FunctionCalls(tracer))
            leave = tracer.hooks.callback(Collectives.name, lambda: record.emit(Leaving()))
            when_joined(tracer.patches, self._join, leave)
        except Exception:
            tracer.stop()
            raise
        self._probation = Probation(tracer)
        self.sensors.add(self._probation)
        self.sensors.add(Coverage(record))
        record.listen(Resumed, self._resume)

    def _resume(self, event: Resumed) -> None:
        tracer = self.tracer
        if tracer not in live_tracers():
            return
        tracer.mute()
        if tracer.is_off:  # forked
            tracer.switch_on()
        self._probation.begin()
        tracer.unmute()

    def _join(self) -> None:
        tracer = self.tracer
        with tracer.record.shield(Replicas.name):
            if tracer.is_off:
                self._resume(Resumed())
            self._probation.end()
            rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size()
            if size > 1 and not self._is_rank:
                self._is_rank = True
                self.sensors.add(Replicas(tracer, self.loop))
            self._joins += 1
            if self._joins == 1:
                with tracer.record.shield(Collectives.name):
                    Collectives(tracer)
            job = job_name()
            tracer.record.emit(Joined(rank, size, job and f"{job} {self._joins}"))

    def value_of(self, thing: object) -> Value | None:
        value = self.tracer.value_of(thing)
        return value and self._crashes.value_for(value)

    def explain(self, crash: Crash) -> None:
        self.tracer.mute()
        self.tracer.catch_up()
        if has_stopped(crash.error):
            explain_stopped_device(self.tracer, crash)
            self.tracer.switch_off()
            return
        self.loop.read_late()
        crash.verdict = crash.verdict or self._guard.interrupted(crash)
        if crash.verdict is None:
            self._explain(crash)

    def _explain(self, crash: Crash) -> None:
        for failure in failures_to_try(self.tracer, crash.error):
            self.tracer.failure = failure
            self._crashes.explain(crash)
            if crash.op or crash.verdict:
                return
            self.tracer.failure = None
        self._crashes.explain(crash)

    def detach(self) -> None:
        self.tracer.mute()
        try:
            self.sensors.finished()
        finally:
            self.tracer.stop()


def _leave_child_alone() -> None:
    """A forked process, such as a loader's worker, is watched only if it is `Resumed`."""
    for tracer in live_tracers():
        tracer.switch_off()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_child_alone)
