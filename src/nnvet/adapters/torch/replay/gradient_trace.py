"""Records a backward pass as ops, each tied to the forward op that it differentiates."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from nnvet.adapters.torch.trace.contents import Copier
from nnvet.adapters.torch.trace.nodes import node_of
from nnvet.adapters.torch.trace.recorder import Recorder
from nnvet.adapters.torch.trace.values import describe
from nnvet.analysis.origin import is_bad, origin_of
from nnvet.hooks.around import Hooks
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind


class GradientTrace:
    """Attach before the forward pass; after the backward pass, ask for a parameter's gradients."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._copier = Copier(most_elements=1 << 16, budget=64 << 20, exact=True)
        self._hook = Hooks(recorder.record).callback("non-finite", self._ran)
        self._hooked: set[Any] = set()
        self._incoming: dict[int, list[Value]] = defaultdict(list)  # by the id of a node
        self._into_leaf: dict[int, list[Value]] = defaultdict(list)
        self._operands: Sequence[Tensor] = ()  # of a running `autograd.grad`
        recorder.before_op, recorder.after_op = self._claim_inputs, self._after

    def detach(self) -> None:
        self._recorder.before_op = self._recorder.after_op = None
        self._hooked.clear()
        self._incoming.clear()

    def gradients_of(self, parameter: Tensor) -> list[Value]:
        """One for each use of the parameter."""
        return self._into_leaf.get(id(parameter), [])

    def _claim_inputs(self, op: Op, tensors: Sequence[Tensor]) -> None:
        """A custom Function's node appears only after the last op of its `forward`."""
        for value, tensor in zip(op.inputs, tensors, strict=True):
            self._claim(value.op or op, [tensor])
        self._operands = tensors if op.name == "grad" else ()

    def _after(self, op: Op, outputs: Sequence[Tensor]) -> None:
        """A derivative that the model takes itself, such as a force, comes from its own pass."""
        for tensor in self._operands:
            arrived = self.gradients_of(tensor) or self._incoming.get(id(node_of(tensor)), [])
            op.inputs += tuple(arrived)
        self._operands = ()
        self._claim(op, outputs)

    def _claim(self, op: Op, outputs: Sequence[Tensor]) -> None:
        nodes = [node_of(tensor) for tensor in outputs]
        while nodes:
            node = nodes.pop()
            if node is None or node in self._hooked or hasattr(node, "variable"):
                continue
            self._hooked.add(node)
            node.register_hook(partial(self._hook, op, key=id(node), edges=node.next_functions))
            nodes += [earlier for earlier, _ in node.next_functions]

    def _fault_in_written_backward(self, gradients: Sequence[Tensor | None]) -> Op | None:
        """Only the gradients that a traced `backward` made have a lineage of their own."""
        known = (self._recorder.values.known(one) for one in gradients if one is not None)
        return next((origin_of(value).op for value in known if value and is_bad(value)), None)

    def _ran(
        self, forward: Op, made: Sequence[Tensor | None], _: Any, key: int, edges: Any
    ) -> None:
        inputs = tuple(self._incoming.pop(key, ()))
        args = {"written": self._fault_in_written_backward(made)}
        op = Op(
            forward.name, Kind.GRADIENT, inputs, forward.site, None, args, forward.call, forward
        )
        outputs = []
        for gradient, (node, _slot) in zip(made, edges, strict=False):
            if gradient is None or node is None:
                continue
            shape, dtype, device = describe(gradient)
            value = Value(shape, dtype, device, op=op, site=op.site)
            value.contents = self._copier.copy(gradient)
            outputs.append(value)
            if hasattr(node, "variable"):
                self._into_leaf[id(node.variable)].append(value)
            else:
                self._incoming[id(node)].append(value)
        op.outputs = tuple(outputs)
        self._recorder.record.add(op)
