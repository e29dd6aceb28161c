"""An op was given a dtype that it, or its weights, cannot work with."""

import re
from collections.abc import Sequence
from dataclasses import replace

from nnvet.analysis.lineage import ancestors, depends_on_parameters
from nnvet.analysis.shapes.conversions import entry_of
from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.shapes.history import CREATING
from nnvet.analysis.shapes.places import place_of
from nnvet.model.events import Crash
from nnvet.model.findings import Finding
from nnvet.model.graph import Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.registry import on
from nnvet.rules.shapes._remedies import wrapped

_DTYPE_WORDS = re.compile(
    r"dtype|scalar types?|\b(Double|Float|Half|BFloat16|Long|Int|Byte|Bool)\b"
    r"|\b(double|long|unsigned char|boolean masks)\b|\b(b?float|u?int)(8|16|32|64)\b|\w+Tensor\)"
)

_Verdict = tuple[Value, str]  # the operand that should be converted, and to what


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    failure = ShapeCrash(crash, record)
    if not _DTYPE_WORDS.search(failure.text) or (crash.op and failure.conflict):
        return None
    if crash.op is None and (loss := _loss_of_mixed_dtypes(failure)):
        failure = ShapeCrash(replace(crash, op=loss), record)
    verdict = _odd_one(failure) if failure.may_test("type") else None
    if verdict is None:
        return None
    odd, needed = verdict
    entry = entry_of(odd, lambda value: value.dtype)
    cause, foreign = failure.made_at(entry.value), entry.foreign
    if entry.value.op and _was_cast(entry.value):
        cause = place_of(entry.value.op)
    source = ", which came from NumPy" if foreign and "ndarray" in foreign.type else ""
    is_created = entry.value.op is not None and entry.value.op.kind in CREATING
    spread = entry.spread.site.span if entry.spread else None
    finding = failure.finding(
        "dtype-mismatch",
        f"{failure.refuser} needs {needed} but is given {odd.dtype}{source}",
        cause,
        f"{'create it as' if is_created else 'convert it to'} {needed} here",
        [(spread, f"promotes the result to {odd.dtype}"), (cause, f"{odd.dtype} starts here")],
        entry.value.op,
        lineages=(),
        proposals=wrapped(
            cause, f"{needed} is needed", f"{{}}.to(torch.{needed})", f'{{}}.astype("{needed}")'
        ),
        dtype=odd.dtype,
        needed=needed,
    )
    return replace(finding, suspects=entry.suspects(odd.dtype))


def _loss_of_mixed_dtypes(failure: ShapeCrash) -> Op | None:
    """Some losses take two dtypes, and only their gradient refuses them."""
    if not failure.text.startswith("Found dtype"):
        return None
    losses = (op for op in failure.latest_ops() if op.kind is Kind.LOSS)
    return next((op for op in losses if len({v.dtype for v in op.inputs if v.is_float}) > 1), None)


def _odd_one(failure: ShapeCrash) -> _Verdict | None:
    op = failure.op
    if op is None:
        tested = failure.guard.arrays_read("dtype") if failure.guard else []
        if len(tested) == 1 and tested[0].is_float and re.search("integer|int64", failure.text):
            return tested[0], "int64"
        if not failure.crash.call:
            return None
        return _minority(failure.operands) or _named_in(failure.text, tested or failure.operands)
    index = op.args.get("index")
    return (
        _bad_index(op, failure.text)
        or _bad_mask(op, failure.text)
        or _blank_destination(op)
        or _minority([value for value in op.inputs if value is not index])
    )


def _named_in(text: str, operands: Sequence[Value]) -> _Verdict | None:
    """A layer that checks by itself names the dtype that it was given, and its own."""
    named = set(re.findall(r"\bb?float\d\d\b", text))
    odd = next((value for value in operands if value.dtype in named), None)
    return (odd, (named - {odd.dtype}).pop()) if odd and len(named) == 2 else None


def _bad_index(op: Op, text: str) -> _Verdict | None:
    index, target = op.args.get("index"), op.args.get("target")
    parts = list(index) if isinstance(index, tuple) else [index]
    has_classes = op.kind is Kind.LOSS and op.args.get("class_axis") is not None
    if has_classes and target and len(target.shape) < len(op.args["prediction"].shape):
        parts.append(target)
    for part in (one for one in parts if isinstance(one, Value) and one.dtype != "int64"):
        if part.is_float or part is target or re.search("int64|Long", text):
            return part, "int64"
    return None


def _bad_mask(op: Op, text: str) -> _Verdict | None:
    mask = op.args.get("mask")
    if op.name in ("masked_fill", "where"):
        mask = op.inputs[op.name == "masked_fill"]
    is_refused = isinstance(mask, Value) and mask.dtype != "bool" and "bool" in text.lower()
    return (mask, "bool") if mask and is_refused else None


def _blank_destination(op: Op) -> _Verdict | None:
    """A tensor that was made only to collect results should have their dtype."""
    source = op.args.get("source")
    if op.kind not in (Kind.SCATTER, Kind.ASSIGN) or not isinstance(source, Value):
        return None
    blank = op.inputs[0]
    is_blank = blank.op is not None and blank.op.kind in CREATING
    is_odd = blank.dtype != source.dtype and depends_on_parameters(source)
    return (blank, source.dtype) if is_blank and is_odd else None


def _minority(operands: Sequence[Value]) -> _Verdict | None:
    """The operand that differs from the model's weights or, with no model, from float32."""
    values = [value for value in operands if value.dtype != "bool" or len(operands) == 1]
    floats = [value.dtype for value in values if value.is_float]
    if floats and len({value.dtype for value in values}) == 1:
        return None
    weights = (v for v in ancestors(*values) if v.role is Role.PARAMETER and v.is_float)
    weight = next(weights, None)
    if weight and weight in values and weight.dtype == "float64" and not _was_cast(weight):
        narrow = [dtype for dtype in floats if dtype != "float64"]
        if narrow:
            return weight, narrow[0]
    preferred = [weight.dtype] if weight else []
    needed = next((one for one in (*preferred, "float32", *floats) if one in floats), "float32")
    odd = next((value for value in values if value.dtype != needed), None)
    return (odd, needed) if odd else None


def _was_cast(value: Value) -> bool:
    return value.op is not None and value.op.kind is Kind.CAST
