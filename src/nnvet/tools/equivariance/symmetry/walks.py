"""Walks back from a failing output, by the numbers alone."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from nnvet.analysis.lineage import ancestors, enclosing_calls, parents
from nnvet.analysis.trees import Path
from nnvet.model.graph import Call, Component, Op, Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.symmetry.comparison import Comparison
from nnvet.tools.equivariance.symmetry.natures import Nature

SELECTING = (Kind.SPLIT, Kind.INDEX, Kind.GATHER)
MOVING = (*SELECTING, Kind.RESHAPE, Kind.TRANSPOSE, Kind.EXPAND, Kind.COPY)
JOINING = (Kind.CONCAT, Kind.STACK)
PSEUDO = (Nature.PSEUDOSCALAR, Nature.PSEUDOVECTOR)
SLIGHT = 1e-5  # float32 constants and guards such as + 1e-8 leave less error than this
_HEALING = 1e3
_MOST_UPSTREAM = 200


def age(value: Value) -> int:
    return value.op.number if value.op else 0


def kind_of(value: Value) -> Kind | None:
    return value.op.kind if value.op else None


def library_calls(op: Op) -> list[Call]:
    """The library's layers between `op` and the user's line, innermost first."""
    calls = enclosing_calls(op.call)
    return [c for c in calls if not c.component.is_users and c.site.frames == op.site.frames]


def is_public(call: Call) -> bool:
    """Private parts, such as generated code, count as the layer that owns them."""
    layer = call.component
    is_private = "._" in f".{layer.path}" or layer.type.startswith("_")
    return layer.is_users or not is_private


def public_layer(op: Op) -> Component | None:
    return next((call.component for call in enclosing_calls(op.call) if is_public(call)), None)


def unsound_lineage(output: Value, comparison: Comparison) -> dict[Value, list[Value]]:
    """Each unsound value behind `output`, with its unsound parents, in the order of execution."""
    found: dict[Value, list[Value]] = {}
    waiting = [output]
    while waiting:
        value = waiting.pop()
        if value not in found:
            found[value] = [] if _heals(value, comparison) else comparison.unsound_parents(value)
            waiting += found[value]
    return dict(sorted(found.items(), key=lambda item: age(item[0])))


def sound_from(inputs: Iterable[Path], comparison: Comparison) -> set[Value]:
    """The real numbers that these inputs go into, and that are made of sound ones soundly."""
    reached, found = {comparison.trace.inputs[path] for path in inputs}, set[Value]()
    for op in comparison.trace.ops.values():
        made = [one for one in op.outputs if one.is_float and not reached.isdisjoint(parents(one))]
        reached.update(made)
        # A convolution makes up for circular padding, which is unsound on its own.
        judged = made if op.kind is Kind.CONV else (*op.inputs, *made)
        if made and all(comparison.error(one) <= comparison.tolerance for one in judged):
            found.update(one for one in made if np.any(one.array))  # zeros are sound by default
    return found


def _heals(value: Value, comparison: Comparison) -> bool:
    """Whether errors cancel here, as correct code's do, rather than vanish beside a larger term."""
    error, op = comparison.error(value), value.op
    if op is None or error > SLIGHT or not parents(value):
        return False
    errors = [comparison.error(one) for one in parents(value) if one.is_float]
    is_sum = op.name in ("add", "sub") or op.kind in (*JOINING, Kind.SCATTER, Kind.LINEAR)
    return max(errors, default=0) > _HEALING * error and not (is_sum and min(errors) <= error)


def origins(lineage: dict[Value, list[Value]], comparison: Comparison) -> list[Value]:
    """The unsound values that were made from sound ones, the likeliest cause first.

    Correct code passes through unsound steps too. They show up here when they meet the fault.
    """

    def doubts(value: Value) -> tuple[bool, ...]:
        calls = enclosing_calls(value.op.call if value.op else None)
        handed_in = any(one in lineage for call in calls for one in call.inputs.values())
        slight = comparison.error(value) < max(SLIGHT, comparison.tolerance)
        return slight, handed_in, "int" in value.dtype, kind_of(value) in (*SELECTING, Kind.PAD)

    firsts = [value for value, unsound in lineage.items() if not unsound]
    return sorted(firsts or lineage, key=doubts)


def is_component(value: Value, comparison: Comparison) -> bool:
    """Whether `value` is one of x, y and z, or the like, and the others were taken as well."""
    op = value.op
    if op is None or op.kind not in SELECTING:
        return False
    source = op.inputs[0]
    takers = (o for o in comparison.trace.ops.values() if o.kind in SELECTING)
    pieces = [one for taker in takers if taker.inputs[0] is source for one in taker.outputs]
    arrays = [one.array for one in pieces if one.shape == value.shape]
    count = len({array.tobytes() for array in arrays if array is not None})
    return count in source.shape and count * np.prod(value.shape) == np.prod(source.shape)


def is_square(value: Value) -> bool:
    op = value.op
    if op is None:
        return False
    others = op.operands[1:]
    return op.name == "square" or (op.name, others) in (("pow", (2,)), ("mul", op.operands[:1]))


def steps_after(start: Value, lineage: dict[Value, list[Value]]) -> Iterator[Value]:
    """The computed values that descend from `start` or from its siblings."""
    source = parents(start)[:1]
    reached = {value for value in lineage if parents(value)[:1] == source and not lineage[value]}
    for value, unsound in lineage.items():
        if not reached.isdisjoint(unsound):
            reached.add(value)
            if kind_of(value) not in (*MOVING, Kind.PAD):
                yield value


def misscaled_part(joined: Value, comparison: Comparison) -> Value | None:
    """The one part of a stack that a constant factor would bring into line with the rest."""
    changes = []
    for runs in map(comparison.runs, parents(joined)):
        if runs is None or runs[0].shape != parents(joined)[0].shape:
            return None
        changes.append(np.ravel([runs[0] ** 2 - runs[2] ** 2, runs[1] ** 2 - runs[3] ** 2]))
    total = np.sum(changes, axis=0)
    for part, change in zip(parents(joined), changes, strict=True):
        if abs(change @ total) > 0.9999 * np.linalg.norm(change) * np.linalg.norm(total):
            return part
    return None


def upstream(value: Value, comparison: Comparison) -> list[Value]:
    """The values behind `value` whose layout it relies on, back to ones in a plain layout."""

    def is_unclear(one: Value) -> bool:
        # An axis of 3 channels passes for xyz, so a layer's own view of its input proves nothing.
        is_inside = one.op and value.op and library_calls(one.op) and one.site == value.site
        return one is value or bool(is_inside) or comparison.nature(one) is Nature.OTHER

    found = islice(ancestors(value, through=is_unclear), _MOST_UPSTREAM)
    return [one for one in found if one.op and not library_calls(one.op) and comparison.moves(one)]


def birth(value: Value, comparison: Comparison, size: int | None = None) -> Value:
    """Where `value` got its nature, and an axis of `size`."""
    nature = comparison.nature(value)
    while value.op and not any(
        "irreps_out" in c.component.settings for c in library_calls(value.op)
    ):
        alike = (
            parent
            for parent in parents(value)
            if parent.op and parent.is_float and (size is None or size in parent.shape)
            if comparison.nature(parent) is nature
        )
        earlier = next(alike, None)
        mixes = nature is Nature.INVARIANT and value.op.kind in (Kind.LINEAR, Kind.EINSUM)
        if earlier is None or (mixes and earlier.shape != value.shape and size == value.shape[-1]):
            break
        value = earlier
    return value
