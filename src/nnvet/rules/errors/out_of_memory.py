"""A run died for lack of memory: what held it, and what each remedy would save."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from nnvet.analysis.lineage import enclosing_calls
from nnvet.analysis.wording import shape_text, size_text
from nnvet.model.events import Crash
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.graph import UNKNOWN, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.record import Record
from nnvet.rules.errors.known_error import built_in, numbered
from nnvet.rules.keras._holdings import arrays_by_variable, bytes_of, count_of, width_of
from nnvet.rules.registry import on

_AMOUNT = re.compile(r"allocat(?:e|ing) ([\d.]+) ?(bytes|[KMGTPE])", re.IGNORECASE)
_TENSOR = re.compile(r"allocating tensor with shape\[([\d,]+)\] and type (\w+)")
_LAYERS = (Kind.MATMUL, Kind.LINEAR, Kind.CONV)
_MOST_NAMED = 3  # as many as a sentence can hold
_LEAST_NAMED_BYTES = 1000  # scalars and indices are never the reason
_MANY_GRAPHS = 20  # a loss's terms, or a layer's outputs, are fewer
_NEAR = 10  # a compiled step asks for several arrays at once


@dataclass(frozen=True)
class Holdings:
    """The arrays that the record and the traceback show to have been in memory."""

    weights: set[Value]
    activations: set[Value]  # of the largest step that was traced
    variables: dict[str, list[Value]]  # of the user's functions

    def largest(self) -> list[tuple[str, list[Value]]]:
        held = [one for one in self.variables.items() if bytes_of(one[1]) >= _LEAST_NAMED_BYTES]
        return sorted(held, key=lambda one: -bytes_of(one[1]))[:_MOST_NAMED]


def is_out_of_memory(error: BaseException) -> bool:
    return built_in()["out-of-memory"].position_in(f"{type(error).__name__}: {error}") is not None


@on(Crash)
def check(crash: Crash, record: Record) -> Finding | None:
    if not is_out_of_memory(crash.error):
        return None
    requested, batch = _requested(str(crash.error)), _batch_size(crash, record)
    held = _holdings(crash, record)
    amounts = {
        "weights": bytes_of(held.weights),
        "activations": bytes_of(held.activations),
        "other arrays": bytes_of(
            {*chain(*held.variables.values())} - held.weights - held.activations
        ),
    }
    request = f" on a request for {size_text(requested)}" if requested else ""
    symptom, greediest = crash.site.span, _greediest(crash, held, requested)
    labels = [Label(symptom, "runs out of memory here")] if symptom else []
    if greediest:
        labels.insert(0, greediest)
    return Finding(
        code="out-of-memory",
        severity=Severity.ERROR,
        message=f"ran out of memory at step {record.step}{request}",
        cause=labels[0].span if labels else None,
        symptom=symptom,
        labels=tuple(labels),
        notes=(*_notes(amounts, held), *_beyond_the_machine(requested)),
        fix=numbered(_remedies(batch, held, requested)),
        evidence={
            "requested_bytes": requested,
            "batch_size": batch,
            "held_bytes": amounts,
            "largest_variables": {name: bytes_of(arrays) for name, arrays in held.largest()},
        },
    )


def _requested(text: str) -> int | None:
    if amount := _AMOUNT.search(text):
        return round(float(amount[1]) * math.pow(1024, "BKMGTPE".index(amount[2][0].upper())))
    if tensor := _TENSOR.search(text):
        return math.prod(map(int, tensor[1].split(","))) * width_of(tensor[2])
    return None


def _greediest(crash: Crash, held: Holdings, requested: int | None) -> Label | None:
    """A compiled step or a backward pass fails as a whole, and on a device only at a later read."""
    if crash.op or isinstance(crash.error, MemoryError) or not requested:
        return None
    made = {value: value.op.number for value in held.activations if value.op and value.site.span}
    value = max(made, key=lambda one: (bytes_of([one]), -made[one]), default=None)
    if value is None or value.site.span is None or bytes_of([value]) * _NEAR < requested:
        return None
    amount = f"{shape_text(value.shape)}, {size_text(bytes_of([value]))}"
    return Label(value.site.span, f"makes the step's largest array: {amount}")


def _batch_size(crash: Crash, record: Record) -> int | None:
    """Axis 0 of a loader's batch, of the outermost model's input, or of the first layer's."""
    local = (v for frame in crash.frames for v in (*frame.inputs.values(), *frame.outputs.values()))
    forwards = [frame for frame in crash.frames if frame.component.type.endswith(".forward")]
    all_ops = record.all_ops()
    latest = crash.call or next((op.call for op in reversed(all_ops) if op.call), None)
    calls = reversed([*enclosing_calls(latest)] or forwards)
    inputs = (v for call in calls for v in call.inputs.values() if v.role is not Role.PARAMETER)
    weighted = (op for op in all_ops if any(v.role is Role.PARAMETER for v in op.inputs))
    data = (v for op in weighted if op.kind in _LAYERS for v in op.inputs[:1] if _is_data(v))
    for value in (*(value for value in local if value.role is Role.BATCH), *inputs, *data):
        if value.shape and value.shape[0] != UNKNOWN:
            return value.shape[0]
    return None


def _is_data(value: Value) -> bool:
    return len(value.shape) > 1 and not value.tracks_gradient and value.role is not Role.PARAMETER


def _holdings(crash: Crash, record: Record) -> Holdings:
    ops = record.all_ops()
    variables = arrays_by_variable(crash.error, record.value_of)
    seen = chain(*variables.values(), *(op.inputs for op in ops))
    weights = {value for value in seen if value.role is Role.PARAMETER}
    made: dict[int, set[Value]] = defaultdict(set)
    for op in ops:
        made[op.step] |= {value for value in op.outputs if value.tracks_gradient} - weights
    return Holdings(weights, max(made.values(), key=bytes_of, default=set()), variables)


def _notes(amounts: dict[str, int], held: Holdings) -> Iterable[str]:
    if parts := [f"{name} {size_text(amount)}" for name, amount in amounts.items() if amount]:
        yield f"held, as far as nnvet saw: {', '.join(parts)}"
    for name, arrays in held.largest():
        what = f"{len(arrays):,} arrays" if len(arrays) > 1 else shape_text(arrays[0].shape)
        yield f"  {size_text(bytes_of(arrays))}: {name}, {what}"
    for name, arrays in held.variables.items():
        graphs = sum(value.tracks_gradient and value.role is not Role.PARAMETER for value in arrays)
        if graphs >= _MANY_GRAPHS:
            yield f"{name} holds {graphs:,} arrays, each with its graph: keep .detach() or .item()"
    if held.weights:
        extra = size_text(3 * amounts["weights"])
        yield f"with Adam, gradients and two moments add {extra} to the weights"


def _beyond_the_machine(requested: int | None) -> Iterable[str]:
    import psutil  # Not at the top: every run loads this rule.

    memory = psutil.virtual_memory().total
    if requested and requested > 4 * memory:
        yield (
            f"this one request is {requested / memory:,.0f} times the machine's "
            f"{size_text(memory)}: look first for a wrong size or a broadcast on this line"
        )


def _remedies(batch: int | None, held: Holdings, requested: int | None) -> Iterable[str]:
    def halved(amount: int) -> str:
        return f"from {size_text(amount)} to {size_text(amount // 2)}"

    growing = bytes_of(held.activations) + (requested or 0)
    saving = f": if they grow with it, this step's arrays go {halved(growing)}" if growing else ""
    if batch == 1:
        yield "the batch is 1 already: shorten or crop the samples, or checkpoint activations"
    else:
        sizes = f", from {batch:,} to {batch // 2:,}" if batch else ""
        yield f"halve the batch size{sizes}{saving}"
        whole = f" of {batch:,}" if batch else ""
        yield f"accumulate gradients over 2 such batches, to keep the effective batch{whole}"
    weights = f"{count_of(held.weights):,} weights take {size_text(bytes_of(held.weights))}"
    yield "shrink the model" + (f": its {weights}" if held.weights else "")
    if any(value.dtype.endswith("float16") for value in held.activations):
        yield "mixed precision is on already; checkpoint activations, to recompute them instead"
    else:
        yield "use mixed precision" + (
            f": at best, the arrays go {halved(growing)}" if growing else ""
        )
