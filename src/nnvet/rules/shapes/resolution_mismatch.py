"""Two paths through strides and upsamplings ended at different resolutions."""

import ast
from collections.abc import Callable
from fractions import Fraction
from math import ceil, floor
from typing import Any

from nnvet.analysis.axes import Relation, axes_of
from nnvet.analysis.axes.indexing import index_pairs
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import AxisHistory, Link
from nnvet.analysis.shapes.places import built_at, layer_around, made_at, place_of
from nnvet.analysis.wording import listed, shape_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.model.record import Record
from nnvet.rules.registry import Grounds, on
from nnvet.rules.shapes._remedies import Proposals, with_keyword
from nnvet.source import edits
from nnvet.source.text import node_at

SEARCH_RANGE = 256


@on(Crash, grounds=Grounds.SIZE)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    if not failure.conflict:
        return _too_small(failure)
    first, second = failure.conflict
    shared = {link.op for link in first.steps} & {link.op for link in second.steps}
    parted = [link for one in failure.conflict for link in one.changes if link.op not in shared]
    scaled = sorted(
        (link for link in parted if link.how.relation is Relation.SCALED or _step(link) > 1),
        key=lambda link: link.op.number,
    )
    # Every other feature, as in a rotary embedding, is no resolution.
    if not scaled or (first.layer and second.layer):
        return None
    inexact = [link for link in scaled if link.source.size * _factor(link) != link.axis.size]
    rounded = next(filter(_had_to_round, inexact), None)
    culprit = rounded or next(iter(inexact), scaled[-1])
    if not inexact and (
        other := _missing_stride(failure, scaled)
        or _unscaled_input(failure)
        or _wrong_start(failure, scaled)
    ):
        return other
    works = _working_sizes(first, second)
    cause = _cause(culprit, first, bool(rounded))
    labels = [(place_of(link.op), str(link)) for link in scaled[-4:]]
    verb = "rounded" if rounded else "took"
    return failure.finding(
        "resolution-mismatch",
        f"{culprit.op.name} {verb} {culprit.source.size} to {culprit.axis.size}, so "
        f"{first.size} meets {second.size} at {failure.refuser}",
        cause,
        _fix(culprit, bool(rounded), bool(inexact), first.origin.size, works),
        [*labels, (cause, f"{culprit}, rounded" if rounded else str(culprit))],
        culprit.op,
        proposals=_resized(failure) if rounded else _padded(culprit),
        working_sizes=works,
    )


def _padded(link: Link) -> Proposals:
    """Give a convolution the border with which it scales by exactly its stride."""
    lack, span = int(link.source.size * _factor(link)) - link.axis.size, built_at(link.op)
    if link.op.kind is not Kind.CONV or lack <= 0:
        return ()
    padding = _setting(link, "padding")
    if not isinstance(padding, int):
        return with_keyword(span, "padding", '"same"')
    if link.op.name == "conv_transpose":
        return with_keyword(span, "output_padding", str(lack))
    return with_keyword(span, "padding", str(padding + ceil(lack / _factor(link) / 2)))


def _resized(failure: ShapeCrash) -> Proposals:
    """Tell an interpolation the size of the other path, in place of a factor."""
    variables = failure.variables_at(failure.crash.site)
    for lineage, other in failure.sides:
        span = lineage.changes[-1].op.site.span if lineage.changes else None
        name = next((name for name in variables if variables[name] is other.axis.value), "")
        match span and name and node_at(span):
            case ast.Call(callee, given, options) if any(k.arg == "scale_factor" for k in options):
                size = ast.keyword("size", ast.Name(f"{name}.shape[2:]"))
                kept = [size if one.arg == "scale_factor" else one for one in options]
                text = ast.unparse(ast.Call(callee, given, kept))
                return edits.propose("resize to the other path", edits.replace(span, text))
    return ()


def _missing_stride(failure: ShapeCrash, scaled: list[Link]) -> Finding | None:
    """One path is strided, and the other has a convolution of its own that is not."""
    for lineage, other in failure.sides:
        theirs = _ops_of(other)
        own = [link for link in lineage.links if link.op not in theirs]
        plain = [link for link in own if link.op.kind is Kind.CONV]
        factor = Fraction(lineage.size, other.size or 1)
        if plain and factor.denominator == 1 and not any(link in scaled for link in own):
            cause = built_at(plain[-1].op)
            return failure.finding(
                "resolution-mismatch",
                f"one path is strided and the other is not, so {other.size} meets {lineage.size} "
                f"at {failure.refuser}",
                cause,
                f"give this convolution a stride of {factor} as well",
                [(built_at(scaled[-1].op), str(scaled[-1])), (cause, f"keeps {lineage.size}")],
                plain[-1].op,
                proposals=with_keyword(cause, "stride", str(factor))
                + with_keyword(cause, "strides", str(factor)),
            )
    return None


def _unscaled_input(failure: ShapeCrash) -> Finding | None:
    """A second input, such as a mask in pixels, meets what an encoder has made smaller."""
    if failure.op and failure.op.kind is Kind.LOSS:
        return None  # here it is the model that has to come back to the target's size
    for raw, encoded in failure.sides:
        start = raw.origin
        is_apart = start.value.op and not (raw.steps or raw.held) and start not in encoded.axes
        strides = [link for link in encoded.changes if link.op.kind in (Kind.CONV, Kind.POOL)]
        if is_apart and strides and start.size == encoded.origin.size > encoded.size:
            cause, name = made_at(start.value), failure.noun_along(raw)
            return failure.finding(
                "resolution-mismatch",
                f"{name} is still at the input's resolution, so {raw.size} meets {encoded.size} "
                f"at {failure.refuser}",
                cause,
                f"resize or encode {name} to {encoded.size} first",
                [(place_of(strides[-1].op), str(strides[-1])), (cause, f"gives {raw.size}")],
                start.value.op,
            )
    return None


def _wrong_start(failure: ShapeCrash, scaled: list[Link]) -> Finding | None:
    """A decoder enlarges a grid that a reshape laid out, and no whole stage is missing."""
    for made, wanted in failure.sides:
        start = next((link for link in reversed(made.changes) if link not in scaled), None)
        if start is None or start.op.kind is not Kind.RESHAPE or start.op in _ops_of(wanted):
            continue
        size, ratio = start.axis.size, Fraction(wanted.size, made.size or 1)
        needed = size * ratio
        is_stage = 1 in (ratio.numerator, ratio.denominator)
        if made.size > size and needed.denominator == 1 and not is_stage:
            cause = place_of(start.op)
            return failure.finding(
                "resolution-mismatch",
                f"the upsampling starts from {size}, so {made.size} meets {wanted.size} at "
                f"{failure.refuser}",
                cause,
                f"start from {needed}, here and in the size of the layer before",
                [(cause, f"gives {size}"), (place_of(scaled[-1].op), str(scaled[-1]))],
                start.op,
            )
    return None


def _ops_of(lineage: AxisHistory) -> set[Op]:
    return {link.op for link in lineage.links}


def _setting(link: Link, key: str) -> Any:
    """An argument that may be given once, or once for each spatial axis."""
    setting = link.op.args.get(key)
    if not isinstance(setting, tuple | list):
        return setting
    channels_last = link.op.args.get("channel_axis") in (-1, len(link.axis.value.shape) - 1)
    from_end = link.axis.position - len(link.axis.value.shape) + channels_last
    return setting[max(from_end, -len(setting))] if setting else None


def _step(link: Link) -> int:
    """Of a slice such as `::2`."""
    is_index = link.op.kind is Kind.INDEX and "index" in link.op.args
    pairs = index_pairs(link.op.args["index"], link.op.inputs[0]) if is_index else []
    steps = (part.step for part, axes in pairs if link.source in axes and isinstance(part, slice))
    return next((step for step in steps if isinstance(step, int) and step > 1), 1)


def _factor(link: Link) -> Fraction:
    """What the step would multiply the size by if it had no borders and never rounded."""
    before, after = link.source.size, link.axis.size
    if link.how.relation in (Relation.PADDED, Relation.SLICED):
        return Fraction(1, _step(link))
    if stride := _setting(link, "stride"):
        return Fraction(stride) if link.op.name == "conv_transpose" else Fraction(1, stride)
    if scale := _setting(link, "scale"):
        return Fraction(scale).limit_denominator(64)
    if link.op.kind is Kind.CONV:
        return Fraction(1)
    return Fraction(round(after / before)) if after > before else Fraction(1, round(before / after))


def _had_to_round(link: Link) -> bool:
    return (link.source.size * _factor(link)).denominator > 1


def _cause(culprit: Link, lineage: AxisHistory, rounded: bool) -> Span | None:
    layer = layer_around(culprit.op.call)
    if layer and layer is not culprit.op.call:
        # Deep in a library's model, the input is all that the user can change.
        return made_at(lineage.origin.value)
    return place_of(culprit.op) if rounded else built_at(culprit.op)


def _predictor(link: Link) -> Callable[[int], int]:
    """The step's output size for any input size, fitted to what it was seen to do."""
    before, after, factor = link.source.size, link.axis.size, _factor(link)
    rounding: Callable[[Any], int] = floor
    if factor < 1:
        kernel, padding = _setting(link, "kernel"), _setting(link, "padding")
        if isinstance(kernel, int) and isinstance(padding, int):
            reach = (_setting(link, "dilation") or 1) * (kernel - 1) + 1
            border = 2 * padding - reach
            rounding = floor if floor((before + border) * factor) + 1 == after else ceil
            return lambda size: rounding((size + border) * factor) + 1
        rounding = floor if after < before * factor else ceil
    offset = after - rounding(before * factor)
    return lambda size: rounding(size * factor) + offset


def _working_sizes(first: AxisHistory, second: AxisHistory) -> list[int]:
    """The nearest input sizes, below and above, at which both paths agree and no step rounds."""
    start = first.origin.size
    if second.origin.size != start or any(_is_fixed(link) for link in first.steps + second.steps):
        return []
    paths = [[(_predictor(k), _factor(k)) for k in one.steps] for one in (first, second)]

    def result(path: list[tuple[Callable[[int], int], Fraction]], size: int) -> int | None:
        for predict, factor in path:
            if (size * factor).denominator > 1 or predict(size) < 1:
                return None
            size = predict(size)
        return size

    def works(size: int) -> bool:
        ends = {result(path, size) for path in paths}
        return len(ends) == 1 and None not in ends

    below = range(start - 1, max(start - SEARCH_RANGE, 0), -1)
    nearest = (
        next(filter(works, sizes), None) for sizes in (below, range(start, start + SEARCH_RANGE))
    )
    return [size for size in nearest if size]


def _is_fixed(link: Link) -> bool:
    """Whether the step gives a size that it was told, whatever its input."""
    return link.op.args.get("size") is not None


def _fix(culprit: Link, rounded: bool, inexact: bool, start: int, works: list[int]) -> str:
    sizes = f"use an input size of {' or '.join(map(str, works))} in place of {start}, or "
    sizes = sizes if works else ""
    if rounded or not inexact:
        return f"{sizes}resize, pad or crop one path to the size of the other"
    wanted = culprit.source.size * _factor(culprit)
    return f"{sizes}set its kernel, padding or output padding so that it gives {wanted}"


def _too_small(failure: ShapeCrash) -> Finding | None:
    """The strides so far have left less than the next kernel covers."""
    op = failure.op
    if not op or op.kind not in (Kind.CONV, Kind.POOL) or not failure.about_shapes:
        return None
    lineages = map(AxisHistory, axes_of(op.inputs[0]))
    shrunk = [
        one for one in lineages if any(k.how.relation is Relation.SCALED for k in one.changes)
    ]
    kernel = op.args.get("kernel") or 0
    widest = max(kernel) if isinstance(kernel, tuple | list) else kernel
    if not any(one.size < widest for one in shrunk):
        return None
    return failure.finding(
        "resolution-mismatch",
        f"the input has shrunk from {listed(one.origin.size for one in shrunk)} to "
        f"{shape_text(op.inputs[0].shape)}, too small for a kernel of {widest}",
        built_at(op),
        "use a larger input, pad the convolutions, or drop a stage",
        lineages=shrunk,
    )
