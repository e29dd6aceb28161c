"""The edit that mends each reason, for `nnvet fix` to try. A rerun decides whether it does."""

import ast
import math
from collections.abc import Callable
from itertools import islice

from nnvet.analysis.decisions import Source
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.origin import is_bad
from nnvet.model.changes import EditSource
from nnvet.model.findings import Proposal
from nnvet.model.graph import Op
from nnvet.model.location import Span
from nnvet.rules.numerics.operands import written
from nnvet.rules.numerics.reasons import Reason
from nnvet.source import edits
from nnvet.source.names import full_name, last_name
from nnvet.source.text import node_at, span_of

Proposals = tuple[Proposal, ...]

_NEARBY = 200  # values behind a masked row, among which its mask was written


def remedies_for(reason: Reason) -> Proposals:
    remedy = _REMEDIES.get(reason.key)
    return remedy(reason) if remedy else ()


def set_to(source: Source | None, number: float, why: str) -> Proposals:
    """Another value for a setting. A flag's is on the command line, which no edit reaches."""
    if source is None or source.kind not in ("constant", "config"):
        return ()
    text = repr(number)
    if "." not in text:  # YAML reads an exponent as a number only after a decimal point
        text = text.replace("e", ".0e")
    return edits.propose(why, EditSource(source.span, text))


def _is_half(op: Op) -> bool:
    return any(value.dtype == "float16" for value in op.inputs)


def _add_epsilon(op: Op, span: Span | None, small: str = "1e-8") -> Proposals:
    small = "1e-4" if _is_half(op) else small  # float16 has no smaller normal number
    node, holder = span and node_at(span), op.site.span and node_at(op.site.span)
    is_argument = isinstance(holder, ast.Call) and node in holder.args
    template = f"{{}} + {small}" if is_argument else f"({{}} + {small})"
    return edits.propose(f"keep the operand of {op.name} from 0", edits.wrap(span, template))


def _guard_denominator(reason: Reason) -> Proposals:
    root = reason.operand.op if reason.operand else None
    # An epsilon beside the root would leave the root's own slope infinite.
    is_steep = root and root.name == "sqrt" and root.outputs and root.outputs[0].tracks_gradient
    under = _add_epsilon(root, written(root, 0), "1e-12") if root and is_steep else ()
    return under or _add_epsilon(reason.culprit, written(reason.culprit, reason.operand))


def _guard_root(reason: Reason) -> Proposals:
    return _add_epsilon(reason.culprit, written(reason.culprit, 0), "1e-12")


def _guard_log(reason: Reason) -> Proposals:
    log, maker = reason.culprit, reason.operand.op if reason.operand else None
    at, span = log.site.span, maker.site.span if maker else None
    if at and span and (at.file, at.function) == (span.file, span.function):
        match node_at(span):
            case ast.Call(ast.Attribute(_, "softmax") as function) as call:
                head = edits.source_of(span_of(function, span))
                rest = edits.source_of(span_of(call, span)).removeprefix(head)
                fused = f"{head.removesuffix('softmax')}log_softmax{rest}"
                return edits.propose("take the log within the softmax", edits.replace(at, fused))
    return _add_epsilon(log, written(log, reason.operand))


def _clip(op: Op, low: str, high: str) -> Proposals:
    span, call = written(op, 0), op.site.span and node_at(op.site.span)
    template = f"{{}}.clip({low}, {high})"
    # TensorFlow's tensors have no such method.
    if span and isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
        module, library = ast.unparse(call.func.value), full_name(call.func, span.file)
        low, high = low.replace("None", "-1e30"), high.replace("None", "1e30")
        if library.startswith("tensorflow."):
            template = f"{module.partition('.')[0]}.clip_by_value({{}}, {low}, {high})"
        elif library.startswith("keras."):
            template = f"{module}.clip({{}}, {low}, {high})"
    return edits.propose(f"keep the operand of {op.name} in range", edits.wrap(span, template))


def _stay_inside(reason: Reason) -> Proposals:
    if reason.operand is None:  # the angle of a zero vector
        return _add_epsilon(reason.culprit, written(reason.culprit, 1))
    margin = "1e-3" if _is_half(reason.culprit) else "1e-6"
    if reason.culprit.name == "acosh":
        return _clip(reason.culprit, f"1 + {margin}", "None")
    return _clip(reason.culprit, f"-1 + {margin}", f"1 - {margin}")


def _stay_positive(reason: Reason) -> Proposals:
    op = reason.culprit
    if op.name == "kl_div":
        return _set_option(op, "log_target", "True")
    return _clip(op, "1e-4" if _is_half(op) else "1e-12", "None")


def _avoid_overflow(reason: Reason) -> Proposals:
    op = reason.culprit
    if op.name in ("exp", "expm1"):
        return _clip(op, "None", "10" if _is_half(op) else "80")  # just within the dtype's range
    widened = edits.wrap(written(op, 0), "{}.float()") if _is_half(op) else None
    return edits.propose(f"compute {op.name} in float32", widened)


def _finite_mask(reason: Reason) -> Proposals:
    met = reason.met or reason.culprit
    for value in islice(ancestors(*met.inputs, *met.outputs, through=is_bad), _NEARBY):
        for position, given in enumerate(value.op.operands if value.op else ()):
            if value.op and isinstance(given, float) and math.isinf(given):
                large = "-" * (given < 0) + ("1e4" if value.dtype == "float16" else "1e9")
                edit = edits.replace(written(value.op, position), large)
                return edits.propose("mask with a finite number", edit)
    return ()


def _mean_of_any(reason: Reason) -> Proposals:
    op, span = reason.culprit, reason.culprit.site.span
    given, call = written(op, 0), span and node_at(span)
    if not (given and isinstance(call, ast.Call) and last_name(call.func, given.file) == "mean"):
        return ()
    node = node_at(given)
    assert isinstance(node, ast.expr)
    total = edits.filled("({}.sum() / max(len({}.ravel()), 1))", node, edits.source_of(given))
    return edits.propose("let the mean of nothing be 0", edits.replace(span, total))


def _set_option(op: Op, name: str, text: str) -> Proposals:
    layer = op.call.component if op.call and not op.call.component.is_users else None
    site = layer.built if layer else op.site
    edit = edits.set_keyword(site.span, name, text) if site.direct else None
    return edits.propose(f"give {op.name} {name}={text}", edit)


_REMEDIES: dict[str, Callable[[Reason], Proposals]] = {
    "zero-denominator": _guard_denominator,
    "root-of-zero": _guard_root,
    "log-of-zero": _guard_log,
    "outside-domain": _stay_inside,
    "edge-of-domain": _stay_inside,
    "negative-operand": _stay_positive,
    "overflow": _avoid_overflow,
    "fully-masked-row": _finite_mask,
    "infinite-mask": _finite_mask,
    "written-out": _finite_mask,
    "masked-too-late": _finite_mask,
    "empty-input": _mean_of_any,
    "single-element": lambda reason: _set_option(reason.culprit, "correction", "0"),
    "no-alignment": lambda reason: _set_option(reason.culprit, "zero_infinity", "True"),
}
