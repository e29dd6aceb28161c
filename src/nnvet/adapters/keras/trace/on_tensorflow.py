"""Works with TensorFlow's adapter."""

from typing import TYPE_CHECKING, Any

from nnvet.adapters.keras.trace.backends import Backend
from nnvet.hooks.patches import Function
from nnvet.model.graph import Op
from nnvet.model.record import Record

if TYPE_CHECKING:
    from nnvet.adapters.tf.trace.recorder import Recorder


class OnTensorFlow(Backend):
    needs_eager_retry = True

    def __init__(self, record: Record) -> None:
        self._record = record
        self._found: Recorder | None = None

    def _recorder(self) -> "Recorder | None":
        if self._found:
            return self._found
        # Not at the top: TensorFlow imports Keras while it is itself half imported.
        from nnvet.adapters.tf.trace.recorder import live_recorders

        self._found = next((one for one in live_recorders if one.record is self._record), None)
        return self._found

    def quietly(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        if (recorder := self._recorder()) is None:
            return function(*args, **kwargs)
        with recorder.paused():
            return function(*args, **kwargs)

    def refuser(self, error: BaseException) -> Op | None:
        recorder = self._recorder()
        return recorder.refuser(error) if recorder else None
