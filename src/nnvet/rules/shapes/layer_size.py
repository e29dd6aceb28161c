"""A layer was built for another size than the one that it meets."""

import ast
import re
from operator import ne

from nnvet.analysis.axes import Axis, Relation, axes_of, upstream
from nnvet.analysis.lineage import ancestors, enclosing_calls
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import AxisHistory, is_held, stop_past_end
from nnvet.analysis.shapes.numbers import Written, keyword_of, written_size, written_sizes
from nnvet.analysis.shapes.places import (
    constructor_of,
    made_at,
    place_of,
    shared_depth,
    sized_at,
    unconverted,
)
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Component, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.rules.shapes._remedies import Proposals, resized, wrapped
from nnvet.source.bindings import function_at
from nnvet.source.names import full_name
from nnvet.source.text import node_at, span_of

# A model's settings that no axis of a weight takes its size from.
_COUNTS = re.compile(r"heads?$|layers?|groups|depth|_id$")


@on(Crash, grounds=Grounds.SIZE)
def check_input(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    for weight, data in failure.sides:
        held = weight.held or _bare_weight(failure, weight)
        if held and not weight.layer and not weight.changes and not is_held(data.axis.value):
            groups = crash.op.args.get("groups", 1) if crash.op else 1
            built = held.size * (groups if crash.op and crash.op.kind is Kind.CONV else 1)
            if _is_settled(failure, held.value, built, data):
                return _data_finding(failure, held.value, built, data)
            return _finding(failure, held.value, built, data, "takes", "is given")
    return None


def _bare_weight(failure: ShapeCrash, lineage: AxisHistory) -> Axis | None:
    """A trainable matrix that belongs to no layer."""
    op, value = failure.op, lineage.axis.value
    maker = lineage.origin.value.op
    is_factor = op and op.kind is Kind.MATMUL and value is op.inputs[-1]
    is_made = maker and maker.kind is Kind.CREATE and not lineage.layer
    is_weight = is_factor and is_made and value.tracks_gradient and len(value.shape) == 2
    return lineage.origin if is_weight else None


def _is_imported(weight: Value) -> bool:
    """Then its size was set out of sight, as in NumPy."""
    first = unconverted(weight)
    is_brought_in = first.op.kind is Kind.IMPORT if first.op else first is not weight
    return first.owner is None and is_brought_in


def _is_settled(failure: ShapeCrash, weight: Value, size: int, data: AxisHistory) -> bool:
    """Whether the layer is right and the data is not: it has run, or its size is not the user's."""
    if any(link.how.relation is Relation.SCALED for link in data.steps):
        return False
    # Outside a layer, any other op than a product may be what filled the weight.
    uses = (op for op in failure.record.lasting_ops if op.call or op.kind is Kind.MATMUL)
    earlier = (op for op in uses if op.kind is not Kind.COPY)
    if not data.held and any(weight in op.inputs and op.outputs for op in earlier):
        return True
    site = sized_at(weight)
    if not site.frames or not _is_deep(weight):
        return not site.frames
    if data.layer and data.held and not _is_deep(data.held.value):
        return True  # the user's own layer feeds a library's model
    settings = {keyword_of(number) for number in _settings_for(weight, size)}
    # A denoiser that is set to give out as many channels as it takes was meant to take them.
    is_given_back = {"in_channels", "out_channels"} <= settings
    return not settings or (is_given_back and not (data.changes or data.held))


def _settings_for(weight: Value, size: int) -> list[Written]:
    """The arguments that may have sized `weight`, the likeliest first."""
    numbers = list(written_sizes(sized_at(weight).spans, size))
    if not _is_deep(weight):
        return numbers
    # Of a model's many settings, another may have this value by chance.
    named = {number: keyword_of(number) for number in numbers}
    numbers = [number for number in numbers if not _COUNTS.search(named[number])]
    if _unit(weight) == "channels":
        numbers = [number for number in numbers if "chan" in (named[number] or "chan")]
    path = set(re.split(r"[._]", weight.full_name))
    return sorted(numbers, key=lambda number: len(set(named[number].split("_")) - path))


def _is_deep(weight: Value) -> bool:
    """Whether a library built the weight's layer, as a part of a model of its own."""
    return weight.owner is not None and not constructor_of(weight.owner).direct


def _data_finding(failure: ShapeCrash, weight: Value, size: int, data: AxisHistory) -> Finding:
    short = [link for link in data.changes if stop_past_end(link)] or data.changes
    last = short[-1].axis.value if short else data.origin.value
    is_built = data.held and not data.changes
    cause = sized_at(data.held.value).span if data.held and is_built else failure.made_at(last)
    return failure.finding(
        "layer-size",
        f"{_layer_name(weight)} takes {size} {_unit(weight)}, but is given "
        f"{data.size}{_breakdown(data)}",
        cause,
        f"give it {size}, or build it for {data.size}",
        [(sized_at(weight).span, f"built for {size}"), (cause, f"gives {data.size}")],
        last.op,
        proposals=_converted(cause, size) if cause else (),
        size=size,
        needed=data.size,
    )


def _converted(cause: Span, channels: int) -> Proposals:
    """Pictures come in any mode, so the function that opens them has to choose one."""
    mode, function = {1: "L", 3: "RGB"}.get(channels), function_at(cause)
    for node in ast.walk(function) if mode and function else ():
        if isinstance(node, ast.Call) and full_name(node.func, cause.file) == "PIL.Image.open":
            return wrapped(span_of(node, cause), "it needs one mode", f'{{}}.convert("{mode}")')
    return ()


@on(Crash, grounds=Grounds.SIZE)
def check_output(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    suspects = [(one, other) for one, other in failure.sides if one.layer and not one.changes]
    if not suspects:
        return _too_few_classes(failure) or _indivisible(failure)
    # Of two layers, the one whose size is not used by the layers to come, or else by those before.
    weights = [value for value in ancestors(*failure.operands) if value.role is Role.PARAMETER]
    coming = _weights_of(crash.call.component).difference(weights) if crash.call else set()
    rivals = [one.held.value for one, _ in suspects if one.held]
    if len(rivals) == 2 and _are_twins(*rivals):  # a size that both have speaks for neither
        weights = [one for one in weights if one.owner not in {rival.owner for rival in rivals}]
    odd, other = min(
        reversed(suspects),
        key=lambda pair: (
            bool(pair[0].held and _is_deep(pair[0].held.value)),
            *(
                len({w.owner for w in some if pair[0].size in w.shape})
                for some in (coming, weights)
            ),
        ),
    )
    assert odd.held
    return _finding(failure, odd.held.value, odd.size, other, "gives", "has to give")


def _are_twins(one: Value, other: Value) -> bool:
    return len(one.shape) == len(other.shape) > 2 and sum(map(ne, one.shape, other.shape)) == 1


def _weights_of(block: Component) -> set[Value]:
    return {*block.weights, *(weight for part in block.parts for weight in _weights_of(part))}


def _indivisible(failure: ShapeCrash) -> Finding | None:
    found = re.search(r"(\d+) is not divisible by (\d+)", failure.text)
    if not (found and failure.op):
        return None
    size, divisor = map(int, found.groups())
    lineages = (AxisHistory(axis) for axis in axes_of(failure.op.inputs[0]) if axis.size == size)
    features = next((one for one in lineages if one.layer and not one.changes), None)
    if features is None or features.held is None:
        return None
    weight = features.held.value
    return failure.finding(
        "layer-size",
        f"{_layer_name(weight)} gives {size} {_unit(weight)}, but {failure.refuser} needs a "
        f"multiple of {divisor}",
        _constructor_spans(weight, size, None)[-1],
        f"build it for a multiple of {divisor}",
        lineages=[features],
    )


def _too_few_classes(failure: ShapeCrash) -> Finding | None:
    op, label = failure.op, re.search(r"[Tt]arget (\d+) is out of bounds", failure.text)
    if not (op and label and op.args.get("class_axis") is not None):
        return None
    classes = AxisHistory(Axis.at(op.args["prediction"], op.args["class_axis"]))
    if not classes.held:
        return None
    stats, weight = op.args["target"].stats, classes.held.value
    largest = int(stats.high) if stats else int(label[1])
    spans = _constructor_spans(weight, classes.size, None)
    return failure.finding(
        "layer-size",
        f"{_layer_name(weight)} gives {classes.size} classes, but the label {largest} needs "
        f"{largest + 1}",
        spans[-1],
        f"build it for {largest + 1} classes, or number the labels from 0 to {classes.size - 1}",
        lineages=[classes],
        proposals=resized(spans[-1], largest + 1),
        size=classes.size,
        needed=largest + 1,
    )


def _finding(
    failure: ShapeCrash, weight: Value, size: int, other: AxisHistory, does: str, must: str
) -> Finding:
    name, needed = _layer_name(weight), other.size
    spans = _constructor_spans(weight, size, other)
    message = f"{name} {does} {size} {_unit(weight)}, but {must} {needed}{_breakdown(other)}"
    keywords = [keyword_of(one) for one in _settings_for(weight, size) if _is_deep(weight)]
    setting = f"with {keywords[0]}=" if len(keywords) == 1 and keywords[0] else "for "
    fix = f"build it {setting}{needed} in place of {size}"
    if _took_size_from_example(weight, size):
        message += f"; it took {size} from the example that it was first called with"
        fix = "give it an example with the axes and sizes of a real batch, batch axis included"
    labels = [(span, f"{size} is passed on") for span in spans[:-1]]
    if other.layer and other.held and not other.changes:
        labels.append((other.held.value.site.span, f"gives {needed}"))
    elif other.changes:
        labels.append((place_of(other.changes[-1].op), f"gives {needed}"))
    elif other.origin.value.op:
        labels.append((made_at(other.origin.value), f"gives {needed}"))
    labels.append((spans[-1], f"built for {size}"))
    return failure.finding(
        "layer-size",
        message,
        None if _is_imported(weight) else spans[-1],
        fix,
        labels,
        weight.op,
        proposals=resized(spans[-1], needed),
        size=size,
        needed=needed,
    )


def _took_size_from_example(weight: Value, size: int) -> bool:
    layer = weight.owner
    if layer is None or layer.is_users or layer.copy_of or weight.role is not Role.PARAMETER:
        return False
    is_lazy = bool(layer.built.frames) and layer.built != weight.site
    return is_lazy and not written_size(layer.built.spans, size)


def _unit(weight: Value) -> str:
    if not weight.dtype and not re.search("channel|feature|dim|input_size", weight.name):
        return f"for its {weight.name or 'size'}"  # a setting that the layer checks by itself
    is_kernel = len(weight.shape) > 2 and not (weight.owner and weight.owner.is_users)
    return "channels" if is_kernel or "channel" in weight.name else "features"


def _layer_name(weight: Value) -> str:
    layer = weight.owner
    if layer is None or layer.is_users:
        return "the weight" if weight.name in ("", "weight") else f"the weight {weight.name}"
    return f"{layer.type} {layer.path!r}" if layer.path else layer.type


def _breakdown(lineage: AxisHistory) -> str:
    last = lineage.changes[-1].how if lineage.changes else None
    sign = last and {Relation.MERGED: " x ", Relation.JOINED: " + "}.get(last.relation)
    return f" = {sign.join(str(source.size) for source in last.sources)}" if last and sign else ""


def _constructor_spans(weight: Value, size: int, other: AxisHistory | None) -> list[Span | None]:
    """The constructor's argument, then its callers', as far as the other size is not theirs too."""
    site = sized_at(weight)
    sites = _sites_behind(other, size) if other else []
    shared = max((shared_depth(site, theirs) for theirs in sites), default=0)
    own = max(len(site.frames) - shared, 1)
    if numbers := _settings_for(weight, size):
        return list(numbers[0].spans[:own])
    # A helper may loop over a list of sizes, or keep one as an attribute.
    for depth in range(1, own if site.frames and _takes_only_names(site.spans[0]) else 0):
        if number := written_size(site.spans[depth:], size):
            return [site.span, *number.spans[: own - depth]]
    return [site.span]


def _sites_behind(other: AxisHistory, size: int) -> list[Site]:
    """Where the parts were built that set the other size.

    A model that was told `size`, was given it, and then added to it by itself is such a part.
    """
    layers = [sized_at(axis.value) for axis in upstream(other.axis) if is_held(axis.value)]
    grown = (k.op for k in other.changes if any(part.size == size for part in k.how.sources))
    return layers + [call.component.built for op in grown for call in enclosing_calls(op.call)]


def _takes_only_names(constructor: Span) -> bool:
    """False if the layer's sizes are worked out on its own line, which may then be at fault."""
    call = node_at(constructor)
    plain = ast.Name | ast.Attribute | ast.Subscript
    return (
        isinstance(call, ast.Call)
        and any(isinstance(one, plain) for one in call.args)
        and not any(isinstance(one, ast.BinOp) for one in call.args)
    )
