"""The PyTorch adapter: puts the tracer, the hooks and the sensors together."""

import os
from threading import get_ident

import torch

from nnvet.adapters.torch.hooks.construction import Construction
from nnvet.adapters.torch.hooks.functions import FunctionCalls
from nnvet.adapters.torch.hooks.joining import when_joined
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
from nnvet.adapters.torch.trace.tracer import Tracer, live_tracers
from nnvet.model.events import Crash, Joined
from nnvet.model.graph import Value
from nnvet.model.record import Record
from nnvet.model.replica import Resumed


class TorchAdapter:
    def __init__(self, record: Record) -> None:
        self.tracer = tracer = Tracer(record)
        self.sensors = tracer.sensors
        self._crashes = Crashes(tracer)
        self._is_rank = False
        try:
            Construction(tracer)
            ModuleCalls(tracer, self.sensors)
            self.loop = Loop(tracer, self.sensors)
            for kind in (Batches, Phases, Scores, Feeding, Modes, Schedules, Workers):
                self.sensors.add(kind(tracer))
            for in_loop in (Cycle, Graphs, Ownership):
                self.sensors.add(in_loop(tracer, self.loop))
            self._guard = Guard(tracer, self.loop)
            self.sensors.add(self._guard)
            tracer.start(FunctionCalls(tracer))
            when_joined(tracer.patches, self._join)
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
        if tracer.thread is None:  # forked
            tracer.thread = get_ident()
            tracer.fast_path.leave()
            tracer.begin_segment(detailed=True, same_weights=True)
        self._probation.begin()
        tracer.unmute()

    def _join(self) -> None:
        tracer = self.tracer
        with tracer.record.shield(Replicas.name):
            if tracer.thread is None:
                self._resume(Resumed())
            self._probation.end()
            rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size()
            if size > 1 and not self._is_rank:
                self._is_rank = True
                self.sensors.add(Replicas(tracer, self.loop))
            tracer.record.emit(Joined(rank, size))

    def value_of(self, thing: object) -> Value | None:
        value = self.tracer.value_of(thing)
        return value and self._crashes.value_for(value)

    def explain(self, crash: Crash) -> None:
        self.tracer.mute()
        self.tracer.fast_path.leave()
        crash.verdict = crash.verdict or self._guard.interrupted(crash)
        if crash.verdict is None:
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
        tracer.mute()
        tracer.thread = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_child_alone)
