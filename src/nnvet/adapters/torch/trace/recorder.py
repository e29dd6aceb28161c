"""Writes one PyTorch call, of a function or of a module, into a record."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.arguments import read_args
from nnvet.adapters.torch.trace.components import Components
from nnvet.adapters.torch.trace.contents import Copier
from nnvet.adapters.torch.trace.nesting import as_foreign, encode, tensors_in
from nnvet.adapters.torch.trace.values import Values
from nnvet.adapters.torch.trace.vocabulary import Spec
from nnvet.analysis.trees import named_leaves
from nnvet.model.graph import Call, Component, Foreign, Op, Role, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import Site
from nnvet.model.record import Record
from nnvet.source.arguments import bind


class TorchOp(Op):
    """Keeps its arguments as they were given, and translates them when a rule asks."""

    __slots__ = ("has_foreign", "keywords", "result", "spec")

    spec: Spec
    keywords: dict[str, Any]
    has_foreign: bool  # whether an argument was described and not kept
    result: float | None  # of an export

    def _read_args(self) -> Mapping[str, Any]:
        args = read_args(self.spec, self.operands, self.keywords, self.inputs)
        return args if self.result is None else {**args, "result": self.result}

    def release(self) -> None:
        super().release()
        self.keywords = {}


class Recorder:
    """Call `begin`, then the function, then `end`. No function mode may be listening meanwhile."""

    def __init__(self, record: Record, values: Values, components: Components) -> None:
        self.record = record
        self.values = values
        self.components = components
        self.copier: Copier | None = None  # set while elements are being kept
        # Called with each op and its input tensors before it runs, and with its outputs after.
        self.before_op: Callable[[Op, Sequence[Tensor]], None] | None = None
        self.after_op: Callable[[Op, Sequence[Tensor]], None] | None = None

    def begin(
        self, spec: Spec, args: tuple[Any, ...], kwargs: Mapping[str, Any], site: Site
    ) -> tuple[TorchOp, list[Tensor]]:
        """The op that is about to run, and the tensors of its inputs."""
        tensors: list[Tensor] = []
        inputs: list[Value] = []
        foreigners: list[Foreign] = []

        def on_tensor(tensor: Tensor) -> Value:
            value = self.values.of(tensor, site)
            tensors.append(tensor)
            inputs.append(value)
            return value

        def on_other(thing: Any) -> Foreign:
            foreigners.append(as_foreign(thing))
            return foreigners[-1]

        operands = encode(args[::-1] if spec.reflected else args, on_tensor, on_other)
        keywords = encode(kwargs, on_tensor, on_other) if kwargs else {}
        op = TorchOp(spec.name, spec.kind, tuple(inputs), site, operands, None, self.record.call)
        op.spec, op.keywords, op.has_foreign, op.result = spec, keywords, bool(foreigners), None
        if spec.kind is _REDUCE and len(inputs) == 2 and spec.name in ("max", "min"):
            op.name, op.kind = f"{spec.name}imum", Kind.ELEMENTWISE
        if self.copier is not None:
            self.keep_contents(inputs, tensors)
        if self.before_op is not None:
            self.before_op(op, tensors)
        return op, tensors

    def end(self, op: TorchOp, inputs: Sequence[Tensor], result: Any) -> list[Tensor]:
        """Add `op` to the record, unless it made nothing new. Returns its output tensors."""
        if op.kind is _EXPORT:
            op.result = result if isinstance(result, int | float) else None
            self.record.add(op)
            return []
        in_place = op.spec.in_place or op.keywords.get("inplace") or "out" in op.keywords
        outputs = tensors_in(inputs[0] if result is None and in_place and inputs else result)
        if not outputs:
            return []
        first = outputs[0]
        # `x.float()` may just return x, and a weight keeps its Value through updates.
        is_input = inputs and first is inputs[0]
        if is_input and (not in_place or op.inputs[0].role is Role.PARAMETER or _is_weight(first)):
            return []
        self.complete(op, outputs)
        if in_place:
            self._write_through(op, first)
        return outputs

    def complete(self, op: Op, outputs: Sequence[Tensor]) -> None:
        op.outputs = tuple([self.values.new(tensor, op, op.site) for tensor in outputs])
        self.record.add(op)
        if self.copier is not None and "empty" not in op.name:
            self.keep_contents(op.outputs, outputs)
        if self.after_op is not None:
            self.after_op(op, outputs)

    def _write_through(self, op: Op, view: Tensor) -> None:
        """A write to a view is also a write to the tensor that it views."""
        base = _compat.base_of(view)
        before = None if base is None else self.values.known(base)
        if base is not None and before is not None and before.role is not Role.PARAMETER:
            inputs, args = (before, op.outputs[0]), {"source": op.outputs[0]}
            self.complete(Op("assign", Kind.ASSIGN, inputs, op.site, None, args, op.call), [base])

    def keep_contents(self, values: Sequence[Value], tensors: Sequence[Tensor]) -> None:
        copier = self.copier
        if copier is None or (copier.spent and self.record.call is not None):
            return
        for value, tensor in zip(values, tensors, strict=True):
            if value.role is Role.PARAMETER or _is_weight(tensor):
                # These change under one Value, so a copy is true only for the moment.
                value.contents = copier.copy(tensor) if copier.exact else value.contents
            elif value.contents is None or (copier.exact and not _is_known_exactly(value)):
                value.contents = copier.copy(tensor)

    def enter(
        self,
        callee: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        site: Site,
    ) -> Call:
        """Begin a call of a module or of a compiled function."""
        if isinstance(callee, nn.Module):
            arguments, training = bind(callee.forward, args, kwargs), callee.training
            component = self.components.of(callee)
        else:
            arguments, training = bind(callee, args, kwargs), None
            component = Component(getattr(callee, "__qualname__", "compiled function"))
        call = Call(component, site, self.named(arguments, site), training=training)
        self.record.enter(call)
        return call

    def leave(self, call: Call, result: Any) -> None:
        try:
            call.outputs = self.named({"output": result}, call.site)
        finally:
            self.record.leave(call)

    def named(self, things: Mapping[str, Any], site: Site) -> dict[str, Value]:
        def convert(thing: Any) -> Value | None:
            return self.values.of(thing, site) if isinstance(thing, Tensor) else None

        return named_leaves(things, convert)


_REDUCE, _EXPORT = Kind.REDUCE, Kind.EXPORT  # looking up an enum's member is slow


def _is_known_exactly(value: Value) -> bool:
    """Running statistics change under one Value."""
    return bool(value.contents and value.contents.whole) and value.role is not Role.BUFFER


def _is_weight(tensor: Tensor) -> bool:
    # Asking a view whether it is a leaf can raise.
    return tensor.requires_grad and _compat.base_of(tensor) is None and tensor.is_leaf
