"""A saved array that a model refused, as an op. No hook sees a loader compare the shapes."""

from typing import Any

from nnvet.model.events import Crash
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.source.frames import frames_of_error


def variables_of(error: BaseException, function: str) -> dict[str, Any]:
    """The locals of the library's function of this qualified name, if `error` came through it."""
    frames = (frame for frame in frames_of_error(error) if frame.f_code.co_qualname == function)
    return next((frame.f_locals for frame in frames), {})


def load_op(crash: Crash, weight: Value | None, saved: Any) -> Op | None:
    """Its inputs are the weight and the saved array. None if their shapes are not at fault."""
    shape = tuple(getattr(saved, "shape", ()))
    if weight is None or not hasattr(saved, "shape") or weight.shape == shape:
        return None
    stored = Value(shape, weight.dtype, site=crash.site, role=Role.INPUT)
    return Op("load", Kind.OTHER, (weight, stored), crash.site)
