"""`vmap` or `scan` is asked to go along axes of different lengths, or along a scalar."""

from nnvet.analysis.lineage import ops_behind
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.wording import listed, shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Component, Shape
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.rules.shapes import shape_mismatch

_FIXES = {
    "vmap": "say in in_axes where each argument has its batch, with None for those that are shared",
    "scan": "put the axis of the steps first in every array, and close over what all steps share",
}


@on(Crash, grounds=Grounds.SIZE)
def check(crash: Crash, record: Record) -> Finding | None:
    op, failure = crash.op, ShapeCrash(crash, record)
    if "vmap was requested to map its argument along axis" in failure.text:
        name, message = "vmap", "vmap is asked to map an argument along an axis that it lacks"
    elif op and op.name in _FIXES and op.kind is Kind.EINSUM:
        parted = shape_mismatch.check(crash, record)
        if parted and parted.cause:
            return parted  # the lengths agreed until a line changed one of them
        name, shapes = op.name, listed(shape_text(value.shape) for value in op.inputs)
        message = f"{name} is asked to go along axes of different lengths, in {shapes}"
    else:
        return None
    span = crash.site.span
    return failure.finding("mapped-axis", message, span, _FIXES[name], [(span, "maps them all")])


@on(Crash)
def check_missing(crash: Crash, record: Record) -> Finding | None:
    """Equinox's layers take one example, and one of them was given the batch."""
    call = crash.call
    given = next(iter(call.inputs.values()), None) if call else None
    if call is None or given is None or not _is_batch_for(call.component, given.shape):
        return None
    inside = [n for n, span in enumerate(call.site.spans) if span.function.endswith(".__call__")]
    mapped = any(op.name == "vmap" for op in ops_behind(given))
    # Under a vmap, the axis that is left over is a sequence, which the model has to map itself.
    outside = call.site.spans[inside[-1] + 1 :] if inside and not mapped else ()
    cause, shape = next(iter(outside), call.site.span), shape_text(given.shape)
    return ShapeCrash(crash, record).finding(
        "mapped-axis",
        f"{call.component.type} takes one example, but is given {given.shape[0]} at once: {shape}",
        cause,
        "map the call over axis 0: jax.vmap(model)(x)",
        [(cause, "is not mapped")],
        lineages=(),
    )


def _is_batch_for(layer: Component, shape: Shape) -> bool:
    settings = layer.settings
    if not settings.get("takes_one_example"):
        return False
    if "in_channels" in settings:
        rank, channels = int(settings["num_spatial_dims"]) + 2, int(settings["in_channels"])
        return len(shape) == rank and shape[1] == channels
    return len(shape) > 1 and shape[-1] in (settings.get("in_features"), settings.get("input_size"))
