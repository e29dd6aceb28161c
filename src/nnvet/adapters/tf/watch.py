"""The TensorFlow adapter."""

from typing import Any

from nnvet.adapters.loading import load_op
from nnvet.adapters.tf import _compat
from nnvet.adapters.tf.hooks.autograph import map_lines_back
from nnvet.adapters.tf.hooks.composites import watch_losses
from nnvet.adapters.tf.hooks.functions import Functions
from nnvet.adapters.tf.hooks.tapes import Tapes
from nnvet.adapters.tf.sensors.writes import Writes
from nnvet.adapters.tf.trace.recorder import Recorder
from nnvet.hooks.around import Proceed
from nnvet.hooks.patches import Patches
from nnvet.model.events import Crash
from nnvet.model.graph import Value
from nnvet.model.record import Record
from nnvet.source.frames import current_site, site_of_error

CHECK = "tensorflow-session"


class TensorFlowAdapter:
    def __init__(self, record: Record) -> None:
        self._patches = Patches()
        self._recorder = Recorder(record)
        self._tapes = Tapes(self._recorder)
        self._functions = Functions(self._tapes, writes := Writes(self._recorder))
        self._crashed = False
        with record.shield("tensorflow-gradients"):
            self._tapes.install(self._patches)
        with record.shield("tensorflow-ops"):
            self._recorder.install(self._patches)
            # A function may run again only if each op and variable is seen, and so can be undone.
            with record.shield("tf.function"):
                self._functions.install(self._patches)
        with record.shield("tensorflow-writes"):
            writes.install(self._patches)
        with record.shield("autograph"):
            map_lines_back(record, self._patches)
        with record.shield("tensorflow-losses"):
            watch_losses(self._recorder, self._patches)
        with record.shield(CHECK):
            _compat.hook(
                self._patches, "run session", self._recorder.hooks.around(CHECK, self._run)
            )

    def _run(self, proceed: Proceed, /, *args: Any, **kwargs: Any) -> None:
        """A library may use a session after training, to convert the model."""
        record = self._recorder.record
        if CHECK not in record.checks and (not record.step or current_site().direct):
            record.not_checked(CHECK, "nnvet cannot see into a TensorFlow 1 Session's graph")

    def value_of(self, thing: object) -> Value | None:
        return self._recorder.value_of(thing)

    def explain(self, crash: Crash) -> None:
        self._crashed = True
        if again := self._functions.fail_again(crash.error):
            crash.error, crash.site = again, site_of_error(again)
        if op := self._recorder.refuser(crash.error):
            crash.op, crash.call = op, op.call
        variable, saved = _compat.refused_weight(crash.error)
        crash.op = crash.op or load_op(crash, self.value_of(variable), saved)
        if " is not in [0, " in str(crash.error):
            crash.error = _as_index_error(crash.error)
        self._functions.look_inside(*(crash.op.inputs if crash.op else ()))
        if cut := self._tapes.last_cut:
            self._functions.look_inside(cut.loss)
            crash.traps += (cut,)

    def detach(self) -> None:
        try:
            self._functions.finish(rehearse=not self._crashed)
        finally:
            self._patches.undo()


def _as_index_error(error: BaseException) -> BaseException:
    """In the words that the other frameworks use, and that the rules know."""
    worded = IndexError("index out of range")
    worded.__cause__ = error
    return worded.with_traceback(error.__traceback__)
