"""Finds the label or token that stopped a device.

A kernel that meets an index out of range fails at some later call, and the device then answers
nothing more. But the indices came from the host, which still has them, and the first steps showed
which op they reach. That op is given the bad index again on the CPU, which refuses it by name.
"""

import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import functional

from nnvet.adapters.torch.trace.contents import to_numpy
from nnvet.adapters.torch.trace.tape import Entry
from nnvet.adapters.torch.trace.tracer import Tracer
from nnvet.analysis.lineage import ancestors, enclosing_calls
from nnvet.analysis.trees import named_leaves
from nnvet.model.contents import Contents
from nnvet.model.events import Crash
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.source.arguments import bind

# Ops whose result has only elements of their first input, or padding.
_MOVES = (Kind.CAST, Kind.COPY, Kind.RESHAPE, Kind.TRANSPOSE, Kind.EXPAND, Kind.INDEX, Kind.PAD)


def explain_stopped_device(tracer: Tracer, crash: Crash) -> None:
    """Put the CPU's error and op in place of the device's, if the index can be found."""
    record, tape, failure = tracer.record, tracer.tape, tracer.failure
    entries = [*(tape.earlier.entries if tape.earlier else ()), *tape.entries]
    entries += [failure.entry] if failure and failure.entry else []
    ops = record.all_ops() + ([failure.op] if failure and failure.op else [])
    lookups = [(op, *found) for op in ops if (found := _lookup(op))]
    for entry in entries:
        for op, index, size in lookups:
            given = _counterpart(op, index, entry)
            indices = None if given is None else _on_host(tracer, given)
            if indices is None:
                continue
            is_bad = (indices < 0) | (indices >= size)
            if op.kind is Kind.LOSS:
                is_bad &= indices != op.args.get("ignore_index", -100)
            if is_bad.any():
                for value in ancestors(*op.inputs):  # the copies on the device cannot be read
                    value.contents = value.contents if value.device == "cpu" else None
                index.contents = Contents(lambda: indices, indices.shape == index.shape)  # noqa: B023
                crash.error = _refusal(op, int(indices[is_bad].max()), size)
                crash.op, crash.call, crash.site = op, op.call, op.site
                return


def _lookup(op: Op) -> tuple[Value, int] | None:
    """The indices that `op` reads on a device, and the size that they must stay below."""
    if not op.inputs or op.kind not in (Kind.EMBEDDING, Kind.LOSS):
        return None
    axis: int | None
    if op.kind is Kind.EMBEDDING:
        index, table, axis = op.args.get("index"), op.args.get("weight"), 0
    else:
        index, table, axis = map(op.args.get, ("target", "prediction", "class_axis"))
    if not (isinstance(index, Value) and isinstance(table, Value) and axis is not None):
        return None
    return None if index.is_float or index.device == "cpu" else (index, table.shape[axis])


def _sources(value: Value) -> Iterator[Value]:
    yield value
    while value.op and value.op.inputs and value.op.kind in _MOVES:
        yield (value := value.op.inputs[0])


def _counterpart(op: Op, index: Value, entry: Entry) -> Value | None:
    """The input of `entry` that takes the way that `index` took to `op`, in an earlier step."""
    *_, outermost = None, *enclosing_calls(op.call)
    is_alike = entry.site == (outermost or op).site
    if not isinstance(entry.callee, weakref.ref):
        is_alike &= len(entry.inputs) == len(op.inputs)
        return entry.inputs[op.inputs.index(index)] if is_alike else None
    if not is_alike or outermost is None or (model := entry.callee()) is None:
        return None
    forward: Any = getattr(model, "forward", model)
    arguments = bind(forward, entry.args, entry.kwargs)
    now = named_leaves(arguments, lambda thing: thing if isinstance(thing, Value) else None)
    sources = set(_sources(index))
    return next((now.get(name) for name, then in outermost.inputs.items() if then in sources), None)


def _on_host(tracer: Tracer, value: Value) -> Any:
    """The elements that `value` was moved from: a batch's, or those kept of a whole data set."""
    source = next((one for one in _sources(value) if one.device == "cpu"), None)
    if source is not None and (tensor := tracer.tape.held(source)) is not None:
        return to_numpy(tensor.detach().clone())
    return source.contents.array if source and source.contents else None


def _refusal(op: Op, index: int, size: int) -> Exception:
    indices = torch.tensor([index], device="cpu")
    try:
        if op.kind is Kind.EMBEDDING:
            functional.embedding(indices, torch.empty(size, 1, device="cpu"))
        else:
            functional.nll_loss(torch.empty(1, size, device="cpu"), indices, ignore_index=0)
    except IndexError as error:
        return error
    raise AssertionError(f"the CPU accepts index {index} of {size}")
