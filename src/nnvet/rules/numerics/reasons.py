"""Why an op made a NaN or an infinity from good inputs, and what mends it."""

import math
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from nnvet.analysis.lineage import ancestors
from nnvet.analysis.origin import has_nan, is_bad, writes_non_finite
from nnvet.model.findings import Label
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Span
from nnvet.rules.numerics import blanks
from nnvet.rules.numerics.operands import count_where, end_behind, operand, written, zeros_in

LARGEST = {"float16": 65504.0, "bfloat16": 3.39e38, "float32": 3.4e38, "float64": 1.8e308}
_LOGS = ("log", "log2", "log10", "log1p", "xlogy", "logit")
_NEARBY = 12  # values behind an operand; an epsilon that guards it is added within a few ops


@dataclass(frozen=True)
class Reason:
    key: str  # for programs: `evidence.reason`
    words: str  # completes "the loss is NaN: ..."
    fix: str
    culprit: Op  # whose line is the cause
    operand: Value | None = None  # that did it
    operand_words: str = ""
    # Where a plain number is at fault: its position or keyword in `culprit`, and a better one.
    number: int | str | None = None
    better: float | None = None
    met: Op | None = None  # the op that made the bad value, if `culprit` is an earlier one

    @property
    def cause(self) -> Span | None:
        """A library's layer is given its epsilon where it is built."""
        layer = self.culprit.call.component if self.culprit.call else None
        if layer and not layer.is_users and self.key == "epsilon-rounds-to-zero":
            return layer.built.span or self.culprit.site.span
        return self.culprit.site.span

    def labels(self) -> list[Label]:
        span = self.operand.site.span if self.operand else None
        return [Label(span, self.operand_words)] if span and self.operand_words else []


def reason_for(op: Op, output: Value) -> Reason:
    for explain in _EXPLAINERS:
        if reason := explain(op, output):
            return _at_end_of_table(reason) or reason
    words = f"{op.name} made it from finite inputs"
    return Reason("unknown", words, f"check that the inputs of {op.name} lie in its domain", op)


def rounds_to_zero(number: object, dtype: str) -> bool:
    if not isinstance(number, float) or number == 0 or dtype not in ("float16", "float32"):
        return False
    return abs(number) < 1 and np.dtype(dtype).type(number) == 0


def lost_epsilon(op: Op, *guarded: Value) -> Reason | None:
    """A small number, meant to keep `guarded` from 0, that is 0 or that its dtype cannot hold."""
    nearby = islice(ancestors(*guarded, through=lambda value: zeros_in(value) > 0), _NEARBY)
    for guard in (op, *(value.op for value in nearby if value.op and zeros_in(value))):
        dtype = guard.outputs[0].dtype if guard.outputs else ""
        numbers: dict[int | str, object] = dict([*enumerate(guard.operands), *guard.args.items()])
        place = next((at for at, number in numbers.items() if rounds_to_zero(number, dtype)), None)
        zero = _added_zero(guard)
        better = epsilon_for(dtype)
        # JAX has rounded the number by the time that its code can be read.
        if place is not None or (zero is not None and dtype == "float16"):
            subject = "the epsilon" if place is None else f"the epsilon {numbers[place]:g}"
            words = f"{subject} rounds to 0 in {dtype}, so it does not guard {op.name}"
            fix = f"do this in float32, or use an epsilon that {dtype} can hold, such as 1e-4"
        elif zero is not None and written(guard, zero):
            words = f"the epsilon is 0, so it does not guard {op.name}"
            fix = f"set it above 0, as to {better:g}"
        else:
            continue
        number = zero if place is None else place
        return Reason("epsilon-rounds-to-zero", words, fix, guard, number=number, better=better)
    return None


def epsilon_for(dtype: str) -> float:
    """A usual one, or about the smallest normal number of float16."""
    return 1e-4 if dtype == "float16" else 1e-6


def _added_zero(op: Op) -> int | None:
    zeros = (n for n, one in enumerate(op.operands) if isinstance(one, int | float) and one == 0)
    return next(zeros, None) if op.name == "add" else None


def _at_end_of_table(reason: Reason) -> Reason | None:
    """A schedule is made of evenly spaced numbers, and the operand is read off an end of it."""
    if reason.operand is None or reason.key not in ("zero-denominator", "log-of-zero"):
        return None
    table, end = end_behind(reason.operand) or (None, 0)
    if table is None:
        return None
    number, verb = float(table.operands[end] == 1), ("starts", "ends")[end]
    words = f"{reason.words}, as it is read off a table that {verb} at {number:g}"
    better = abs(number - 1e-4)
    fix = f"let the table {verb[:-1]} at {better:g}, or never read that end"
    return replace(reason, words=words, fix=fix, culprit=table, number=end, better=better)


def _written_out(op: Op, output: Value) -> Reason | None:
    if not writes_non_finite(op) or any(map(is_bad, op.inputs)):
        return None
    if has_nan(output) and op.name == "mul" and zeros_in(op.inputs[0]):
        fix = "write the infinity with `where` or `masked_fill`, in place of multiplying by it"
        return Reason("infinite-mask", "a mask is multiplied by inf, and 0 * inf is NaN", fix, op)
    if has_nan(output):
        fix = "leave out or fill in the missing values before they reach the model or the loss"
        return Reason("written-out", f"{op.name} writes NaN into the data", fix, op)
    fix = "keep the masked positions out of the loss, or fill them with a large finite number"
    return Reason("written-out", f"the infinity that {op.name} writes is not masked out", fix, op)


def _all_labels_ignored(op: Op, output: Value) -> Reason | None:
    labels, ignored = blanks.ignored_labels(op) or (None, 0)
    if labels is None:
        return None
    words = f"every label is {ignored}, which the loss ignores, so it takes the mean of nothing"
    fix = "keep at least one label in each batch, or skip the batches that have none"
    return Reason("all-labels-ignored", words, fix, labels.op or op, labels, "no label is left")


def _impossible_target(op: Op, output: Value) -> Reason | None:
    target = op.args.get("target")
    if op.name == "ctc" and not has_nan(output):
        words = "a target is too long for its input, so the CTC loss finds no alignment"
        fix = "make each input at least as long as its target plus its repeats, or drop the sample"
        return Reason("no-alignment", words, fix, op)
    if op.name == "kl_div" and count_where(target, lambda elements: elements < 0):
        words = "kl_div takes the log of its target, which is negative"
        fix = "give probabilities as the target, or pass log_target=True with log-probabilities"
        return Reason("negative-operand", words, fix, op, target, "has negative elements")
    return None


def _masked_row(op: Op, output: Value) -> Reason | None:
    mask = blanks.first_with_blank_row(op) if has_nan(output) else None
    if mask is None:
        return None
    words = f"the mask leaves a row with no position to attend to, so {op.name} divides 0 by 0"
    fix = "keep one position of each row unmasked, such as the diagonal, or zero those rows after"
    culprit = mask.op or op
    return Reason("fully-masked-row", words, fix, culprit, mask, "a whole row is masked", met=op)


def _too_few_elements(op: Op, output: Value) -> Reason | None:
    if op.kind not in (Kind.REDUCE, Kind.LOSS) or not op.inputs:
        return None
    given = op.inputs[0]
    count = math.prod(given.shape) // max(math.prod(output.shape), 1)
    if count == 0:
        fix = "skip this term when nothing is selected, or divide the sum by a count of at least 1"
        return Reason("empty-input", f"{op.name} of no elements", fix, op, given, "is empty")
    if count == 1 and op.name in ("std", "var"):
        words = f"{op.name} of one element divides by n - 1 = 0"
        fix = "pass correction=0, or make sure that there are two elements or more"
        return Reason("single-element", words, fix, op, given, f"has shape {given.shape}")
    return None


def _zero_denominator(op: Op, output: Value) -> Reason | None:
    exponent = op.operands[1] if op.name == "pow" and len(op.operands) > 1 else 0
    if op.name in ("reciprocal", "rsqrt") or (isinstance(exponent, int | float) and exponent < 0):
        denominator = operand(op, 0)
    elif op.name == "addcdiv":
        denominator = operand(op, 2)
    elif op.name in ("div", "remainder", "floor_divide") and len(op.operands) > 1:
        denominator = operand(op, 1)
        if denominator is None and op.operands[1] == 0:
            fix = "keep that number above 0, or skip this term when it is 0"
            return Reason("zero-denominator", "a division by the number 0", fix, op, number=1)
    else:
        return _unguarded_norm(op) if op.kind in (Kind.NORM, Kind.ALONG) else None
    if denominator is None or not zeros_in(denominator):
        return None
    source = f", from {denominator.op.name}," if denominator.op else ""
    words = f"the denominator{source} is 0 in {_share(zeros_in(denominator), denominator)}"
    fix = "add a small epsilon to the denominator or clamp it, or leave out the samples with 0"
    found = Reason("zero-denominator", words, fix, op, denominator, "is 0")
    return lost_epsilon(op, denominator) or found


def _unguarded_norm(op: Op) -> Reason | None:
    if op.args.get("eps") != 0:
        return lost_epsilon(op)
    words = f"{op.name} has eps=0, so it divides a constant input by 0"
    fix = "give it an eps above 0, such as 1e-5"
    return Reason("epsilon-rounds-to-zero", words, fix, op, number="eps", better=1e-5)


def _outside_domain(op: Op, output: Value) -> Reason | None:
    given = operand(op, 1 if op.name == "xlogy" else 0)
    stats = given.stats if given else None
    if given is None or stats is None:
        return None
    edge = -1 if op.name == "log1p" else 0
    if op.name in (*_LOGS, "sqrt", "rsqrt", "pow") and stats.low < edge and has_nan(output):
        words = f"{op.name} of a negative number, {stats.low:.3g}"
        fix = f"keep the operand positive where it is made, or clamp it before {op.name}"
        return Reason("negative-operand", words, fix, op, given, f"goes down to {stats.low:.3g}")
    zeros = count_where(given, lambda elements: elements == edge) if op.name in _LOGS else 0
    # A sample may have missed the zero, but nothing else makes the log of a number infinite.
    if zeros or (op.name in _LOGS and not (is_bad(given) or has_nan(output))):
        words = f"log of 0, in {_share(zeros, given)}"
        found = Reason("log-of-zero", words, _fix_for_log(given), op, given, f"reaches {edge}")
        return lost_epsilon(op, given) or found
    if op.name in ("acos", "asin", "atanh", "erfinv") and max(-stats.low, stats.high) >= 1:
        words = (
            f"{op.name} of {max(stats.low, stats.high, key=abs):.9g}, which is not within (-1, 1)"
        )
        fix = "clamp the operand to (-1 + 1e-6, 1 - 1e-6)"
        return Reason("outside-domain", words, fix, op, given, "leaves (-1, 1)")
    return None


def _fix_for_log(given: Value) -> str:
    makers = {value.op.name for value in islice(ancestors(given), 4) if value.op}
    if "softmax" in makers:
        return "use log_softmax on the logits, in place of the log of a softmax"
    if "sigmoid" in makers:
        return "work from the logits: log-sigmoid, or the loss that takes logits"
    return "keep the operand above 0: add a small epsilon, clamp it, or make it with softplus"


def _infinite_mask(op: Op, output: Value) -> Reason | None:
    infinite = next(filter(is_bad, op.inputs), None)
    if infinite is None:
        return None
    words = f"{op.name} meets the infinity of a mask, and 0 * inf or inf - inf is NaN"
    fix = "select with `where` in place of arithmetic on the mask, or fill with a finite number"
    return Reason("infinite-mask", words, fix, op, infinite, "holds an infinity")


def _overflow(op: Op, output: Value) -> Reason | None:
    sizes = [max(-v.stats.low, v.stats.high) for v in op.inputs if v.is_float and v.stats]
    if op.kind is Kind.ELEMENTWISE and op.name != "pow":
        sizes += [abs(number) for number in op.operands if isinstance(number, float)]
    largest = max(sizes, default=0.0)
    limit = LARGEST.get(output.dtype, math.inf)
    if has_nan(output) and largest**2 < limit:
        return None
    words = f"{op.name} overflows {output.dtype}, whose limit is {limit:g}"
    if largest:
        words += f", on inputs as large as {largest:.3g}"
    if op.name in ("exp", "expm1", "cosh", "sinh"):
        fix = "subtract the maximum first (softmax and logsumexp do), or bound the exponent"
    elif output.dtype == "float16":
        fix = "do this step in float32, or use bfloat16, which has float32's range"
    else:
        fix = "scale the inputs down, where they first become this large"
    return Reason("overflow", words, fix, op)


def _share(count: int, value: Value) -> str:
    if value.array is None:
        return "some of its elements"
    return f"{count} of {value.array.size} elements" if value.array.size > 1 else "this step"


_EXPLAINERS = (
    _all_labels_ignored,
    _impossible_target,
    _masked_row,
    _written_out,
    _too_few_elements,
    _zero_denominator,
    _outside_domain,
    _infinite_mask,
    _overflow,
)
