"""A layer that declares its irreps, as e3nn's do, is given features of another width."""

from dataclasses import replace

from nnvet.analysis.irreps import parse_irreps, width_of, written_at
from nnvet.analysis.lineage import enclosing_calls, ops_behind
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.places import layer_around, made_at
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Component, Value
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import on


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    call = layer_around(crash.call)
    if call is None:
        return None
    layer = call.component
    names = ("irreps_in1", "irreps_in2") if "irreps_in1" in layer.settings else ("irreps_in",)
    for name, given in zip(names, call.inputs.values(), strict=False):
        text = layer.settings.get(name, "")
        blocks = parse_irreps(text)
        if not (blocks and given.is_float and given.shape) or given.shape[-1] == width_of(blocks):
            continue
        size, needed = width_of(blocks), given.shape[-1]
        cause = written_at(layer.built, [text]) or _chosen_at(layer, given)
        # The op that raised is an assertion, which reads no array.
        return ShapeCrash(replace(crash, op=None), record).finding(
            "layer-size",
            f"{layer.type} reads {name} as {text}, which is {size} wide, but is given {needed}",
            cause,
            "build it from the irreps_out of the layer before it",
            [(cause, f"built for {size}"), (made_at(given), f"gives {needed}")],
            size=size,
            needed=needed,
        )
    return None


def _chosen_at(layer: Component, given: Value) -> Span | None:
    """Where the same line has built a layer that ran well, its caller chose these irreps."""
    earlier = {call.component for op in ops_behind(given) for call in enclosing_calls(op.call)}
    own = layer.built.spans
    for other in (one.built.spans for one in earlier if one.built.span == own[0]):
        if span := next((a for a, b in zip(own, other, strict=False) if a != b), None):
            return span
    return own[0]
