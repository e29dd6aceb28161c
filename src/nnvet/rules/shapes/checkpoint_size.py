"""A model was built with other sizes than the one whose weights it is given."""

from nnvet.analysis.axes import axes_of
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import written
from nnvet.analysis.shapes.places import sized_at
from nnvet.analysis.wording import shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.record import Record
from nnvet.rules.registry import on


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    if crash.op is None or crash.op.name != "load":
        return None
    weight, saved = crash.op.inputs
    pairs = zip(axes_of(weight), saved.shape, strict=False)
    axis, needed = next(((a, size) for a, size in pairs if a.size != size), (None, None))
    number = written(axis) if axis else None
    spans = number.spans if number else (sized_at(weight).span,)
    change = f"for {needed} in place of {axis.size}" if axis else "as the saved one was"
    return ShapeCrash(crash, record).finding(
        "checkpoint-size",
        f"{weight.full_name} is built as {shape_text(weight.shape)}, but was saved as "
        f"{shape_text(saved.shape)}",
        spans[-1],
        f"build the model {change}; or, for a layer that is meant to be new, leave its entries out",
        [(span, f"gives {shape_text(weight.shape)}") for span in spans],
        lineages=(),
    )
