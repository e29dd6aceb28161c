"""Which of the user's lines stands for an op or a value."""

from itertools import takewhile

from nnvet.analysis.lineage import enclosing_calls
from nnvet.model.graph import Call, Component, Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site, Span

_SAME_SHAPE = (Kind.ELEMENTWISE, Kind.CAST, Kind.COPY, Kind.DROPOUT)

_CONVERSIONS = (Kind.CAST, Kind.COPY, Kind.IMPORT)
_CONSTRUCTORS = (".__init__", ".__post_init__", ".setup", ".build")


def layer_around(call: Call | None) -> Call | None:
    """The call of the library layer that the user built, and that `call` is or is a part of."""
    layer = None
    for outer in enclosing_calls(call):
        if outer.component.is_users or (layer and outer.component.built != layer.component.built):
            break
        layer = outer
    return layer if layer and layer.component.built.frames else None


def is_users_op(op: Op) -> bool:
    """Whether the user's line asked for `op`: itself, or through a function such as einops's."""
    return op.site.direct or op.call is None or op.call.component.is_users


def constructor_of(layer: Component) -> Site:
    """A copy has the settings of its original."""
    return (layer.copy_of or layer).built


def sized_at(held: Value) -> Site:
    """Where a parameter or a buffer was given its shape."""
    if held.owner and held.owner.copy_of:
        return constructor_of(held.owner)
    return unconverted(held).site


def unconverted(weight: Value) -> Value:
    """A weight of no layer's, as it was before any cast or copy."""
    while (op := weight.op) and op.kind in _CONVERSIONS and op.inputs and not weight.owner:
        weight = op.inputs[0]
    return weight


def built_at(op: Op) -> Span | None:
    """The constructor line of the layer that ran `op`, or else the line of `op` itself."""
    layer = layer_around(op.call)
    # Under a library's decorator, the user's own `forward` passes for a library's.
    if layer is None or len(op.site.frames) > len(layer.site.frames):
        return op.site.span
    # A library's stack may be made of copies of a layer that the user built.
    parts = takewhile(lambda call: call is not layer, enclosing_calls(op.call))
    originals = (call.component.copy_of.built.span for call in parts if call.component.copy_of)
    return next(filter(None, originals), constructor_of(layer.component).span)


def place_of(op: Op) -> Span | None:
    """The line of `op`. A layer in a container has no call of its own, so its constructor."""
    layer = layer_around(op.call)
    contained = layer and layer.parent and not layer.parent.component.is_users
    return built_at(op) if contained and not op.site.direct else op.site.span


def made_at(value: Value) -> Span | None:
    # An adapter may know a better site for a value than that of its op, as in a data loader.
    return place_of(value.op) if value.op and value.op.site == value.site else value.site.span


def shaped_at(value: Value, user: Span | None) -> Span | None:
    """The line that made `value`, looking past arithmetic on the line of its `user`."""
    while value.op and value.op.kind in _SAME_SHAPE and same_line(value.op.site.span, user):
        earlier = next((one for one in value.op.inputs if one.shape == value.shape), None)
        if earlier is None:
            break
        value = earlier
    return made_at(value) or user


def same_line(first: Span | None, second: Span | None) -> bool:
    return bool(first and second and (first.file, first.line) == (second.file, second.line))


def is_in_constructor(site: Site) -> bool:
    """Whether a layer was being set up: by Python's own method for that, Flax's or Keras's."""
    return any(span.function.endswith(_CONSTRUCTORS) for span in site.spans)


def shared_depth(first: Site, second: Site) -> int:
    """How many of their outermost frames two sites have in common."""
    pairs = zip(reversed(first.spans), reversed(second.spans), strict=False)
    return next(
        (depth for depth, (one, other) in enumerate(pairs) if not same_line(one, other)),
        min(len(first.frames), len(second.frames)),
    )
