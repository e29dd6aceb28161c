"""Variants in which the weights start as their library would have them, and are all trained."""

import ast
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnvet.analysis.decisions import decision_of
from nnvet.analysis.shapes.places import built_at, same_line
from nnvet.model.changes import EditSource
from nnvet.model.graph import Op, Role, Value
from nnvet.model.location import Span
from nnvet.rules.numerics.blame import project_nodes
from nnvet.source import edits
from nnvet.source.names import full_name, written_as
from nnvet.source.text import line_at, span_of
from nnvet.tools.probe.learning.layers import LAYERS
from nnvet.tools.probe.learning.training import Training
from nnvet.tools.probe.learning.variant import Variant, calls_in

# A layer with the usual weights changes the spread of its inputs by a factor of 0.1 to 2.
_LARGE_GAIN, _SMALL_GAIN = 3.5, 0.02
_DEAD = 0.97  # of a relu's outputs; the usual weights make half of them 0
_ALIKE = "all the units of a layer start with the same weights"
_KEYWORD = re.compile(r"\w+_(initializer|init)")
_WRITES = ("fill_", "zero_", "normal_", "uniform_")
_CONSTANT = re.compile(r"zero|ones|constant", re.IGNORECASE)


class _Choice(NamedTuple):
    """Of the script's, for some initial weights."""

    use: Span
    decided: Span
    undone: EditSource | None


def initialisation(training: Training) -> Iterator[Variant]:
    fault, layer = next(_signs(training), ("", None))
    found = [*_by_hand(training), *_overrides(training)]
    biases = [one for one in found if "bias" in edits.source_of(one.use)]
    # A bias is constant as a rule, and does harm only by switching units off.
    choices = (biases if "relu" in fault else []) or [one for one in found if one not in biases]
    if not choices:
        return
    constant = [one for one in choices if _CONSTANT.search(edits.source_of(one.decided))]
    fault = _ALIKE if constant and not training.walk else fault  # with no numbers to go by
    near = [built_at(layer), *(one.site.span for one in layer.inputs)] if layer else []
    inside = [one for one in choices if any(_holds(span, one.use) for span in near)]
    yield Variant(
        "initialisation",
        fault or "the script chooses its own initial weights",
        "the usual random initial weights",
        "start from small random weights, scaled to the width of each layer",
        max(choices, key=lambda one: (one in inside, one in constant)).decided,
        tuple(one.undone for one in choices),
        is_abnormal=bool(fault),
        is_defect=fault == _ALIKE,
    )


def frozen(training: Training) -> Iterator[Variant]:
    """To freeze a part is usual, so this is not abnormal."""
    switches = []
    for node, file in project_nodes(training.steps[-1].site):
        match node:
            case (
                ast.keyword("trainable", ast.Constant(False) as off)
                | ast.Assign(
                    [ast.Attribute(_, "trainable" | "requires_grad")], ast.Constant(False) as off
                )
                | ast.Call(ast.Attribute(_, "requires_grad_"), [ast.Constant(False) as off])
            ):
                switches.append(EditSource(span_of(off, file), "True"))
    fault, fix = "the weights that it needs are frozen", "train them, or load trained ones"
    for first in switches[:1]:
        yield Variant("frozen", fault, "all weights trained", fix, first.span, tuple(switches))


def _holds(outer: Span | None, inner: Span) -> bool:
    is_in_file = outer is not None and outer.file == inner.file
    return bool(outer and is_in_file and outer.line <= inner.line <= (outer.end_line or outer.line))


def _signs(training: Training) -> Iterator[tuple[str, Op]]:
    """What the numbers of the first step say against the weights."""
    layer, weights = None, training.first_pass.gradients if training.first_pass else {}
    for op in training.walk.ops if training.walk else ():
        data = [one for one in op.inputs if one.role is not Role.PARAMETER and one not in weights]
        is_layer = op.kind in LAYERS and len(data) < len(op.inputs)
        layer = op if is_layer else layer
        given = data[0].array if data else None
        made = op.outputs[0].array if op.outputs else None
        if layer is None or given is None or made is None or min(made.ndim, given.ndim) < 2:
            continue
        if op.name == "relu" and (made == 0).mean() > _DEAD:
            yield f"{(made == 0).mean():.0%} of a relu's outputs are 0 from the start", layer
        if not (is_layer and given.var(0).any()):
            continue
        varying = made - made.mean(0)
        gain = float(np.sqrt((varying**2).mean() / given.var(0).mean()))
        units = varying.swapaxes(0, 1 if op.args.get("channel_axis") == 1 else -1)
        if gain < 1e-6:  # a head or a branch may start at 0, as long as it gets a gradient
            if not any(weights.get(one) for one in op.inputs if len(one.shape) > 1):
                yield _ALIKE, op
        elif len(units) > 1 and np.allclose(units, units[0], atol=1e-5):
            yield _ALIKE, op
        elif not _SMALL_GAIN < gain < _LARGE_GAIN:
            yield f"the initial weights of a layer multiply its signal by {gain:.2g}", op


def _overrides(training: Training) -> Iterator[_Choice]:
    """Where the script replaces a library's choice, and the edit that leaves it be."""
    for call, name, span in calls_in(training.steps[-1].site):
        for keyword in call.keywords:
            if _KEYWORD.fullmatch(keyword.arg or ""):
                value = span_of(keyword.value, span)
                last, end = value.end_line or value.line, value.end_column or 0
                comma = re.match(rb"(\s*,\s*)?", line_at(span.file, last).encode()[end:])
                end += comma.end() if comma else 0
                whole = Span(span.file, keyword.lineno, last, keyword.col_offset, end)
                source = (
                    decision_of((span,), keyword.value)
                    if isinstance(keyword.value, ast.Name)
                    else None
                )
                yield _Choice(whole, source.span if source else value, EditSource(whole, ""))
        is_write = name in _WRITES and re.search(r"\.(data|weight|bias)\b", ast.unparse(call.func))
        is_init = full_name(call.func, span.file).startswith("torch.nn.init.") and name[-1] == "_"
        if (is_write or is_init) and edits.statement_at(span) == span:
            yield _Choice(span, span, edits.replace(span, "pass"))


def _by_hand(training: Training) -> Iterator[_Choice]:
    """The matrices that the script's own expressions make."""
    weights = training.first_pass.gradients if training.first_pass and not training.is_fit else ()
    for weight in filter(_is_made_by_hand, weights):
        span = weight.site.span
        assert span
        if "jax" not in sys.modules:
            template = f"{written_as('torch.nn.init.xavier_uniform_', span.file)}({{}})"
        else:
            draw, key = "jax.nn.initializers.glorot_uniform()", "jax.random.key(0)"
            template = f"{written_as(draw, span.file)}({written_as(key, span.file)}, {{}}.shape)"
        yield _Choice(span, span, edits.wrap(span, template))


def _is_made_by_hand(weight: Value) -> bool:
    is_own = weight.owner is None or weight.owner.is_users
    is_library = weight.owner and same_line(weight.owner.built.span, weight.site.span)
    return len(weight.shape) > 1 and is_own and not is_library and bool(weight.site.span)
