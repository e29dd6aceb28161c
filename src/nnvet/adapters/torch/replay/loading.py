"""Turns a state dictionary that a model refused into an op, which no function mode sees."""

from torch import Tensor, nn

from nnvet.adapters.loading import load_op
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.model.events import Crash
from nnvet.model.graph import Op
from nnvet.source.frames import frames_of_error


def refused_load(crash: Crash, tracer: Tracer) -> Op | None:
    """Its inputs are the first weight that does not fit, and the saved tensor."""
    frame = next(iter(frames_of_error(crash.error)), None)
    if frame is None or frame.f_code.co_qualname != "Module.load_state_dict":
        return None
    model: nn.Module = frame.f_locals["self"]
    tracer.components.describe(model)
    for name, weight in (*model.named_parameters(), *model.named_buffers()):
        saved = frame.f_locals["state_dict"].get(name)
        if isinstance(saved, Tensor) and saved.shape != weight.shape:
            return load_op(crash, tracer.values.of(weight), saved)
    return None
