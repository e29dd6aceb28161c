"""An output irrep that no path feeds is always zero, and so always equivariant."""

from collections.abc import Iterator
from itertools import product

from nnvet.analysis.irreps import Block, parse_irreps, split_blocks, width_of
from nnvet.analysis.wording import listed
from nnvet.engine.trace import Trace
from nnvet.model.findings import Finding, Severity
from nnvet.model.graph import Call

_SCALAR = "0e"


def find(trace: Trace, zero_output: bool) -> Finding | None:
    """`zero_output` says that some irrep of the model's own output is all zero."""
    blocks = {call: list(_blocks(call)) for call in trace.calls}
    fed = {block.irrep for pairs in blocks.values() for block, is_zero in pairs if not is_zero}
    for call, pairs in blocks.items():
        layer = call.component
        dead = [block.irrep for block, is_zero in pairs if is_zero and not _has_path(call, block)]
        # Stacks often give every layer the same irreps, and leave it to later ones to fill them.
        is_own = layer.built.direct or not layer.built.frames
        if dead and (zero_output or (is_own and not fed.issuperset(dead))):
            inputs = " x ".join(f"({irreps})" for irreps in _inputs(call))
            return Finding(
                "dead-tensor-product",
                Severity.WARNING,
                f"no path from {inputs} feeds the output {listed(dead)} of {layer.type}, "
                "so it is always zero",
                layer.built.span or call.site.span,
                call.site.span,
                "ask for irreps that the inputs can make: a degree from |l1 - l2| to l1 + l2, "
                "and the product of the two parities",
                {"module": layer.path, "dead": dead},
            )
    return None


def _inputs(call: Call) -> list[str]:
    settings = call.component.settings
    names = ("irreps_in1", "irreps_in2") if "irreps_in1" in settings else ("irreps_in",)
    return [settings[name] for name in names if name in settings]


def _blocks(call: Call) -> Iterator[tuple[Block, bool]]:
    """Each output irrep of a layer that declares them, and whether it was all zero."""
    blocks = parse_irreps(call.component.settings.get("irreps_out", ""))
    array = next((value.array for value in call.outputs.values()), None)
    if blocks and array is not None and array.shape[-1:] == (width_of(blocks),):
        parts = zip(blocks, split_blocks(blocks, array), strict=True)
        yield from ((block, not part.any()) for block, part in parts if part.size)


def _has_path(call: Call, wanted: Block) -> bool:
    inputs = _inputs(call)
    # Only these two kinds of layer are known to be linear in each input.
    if len(inputs) != 2 and not (inputs and "Linear" in call.component.type):
        return True
    first, second = (parse_irreps(irreps) or [] for irreps in [*inputs, _SCALAR][:2])
    return any(
        abs(a.degree - b.degree) <= wanted.degree <= a.degree + b.degree
        and a.parity * b.parity == wanted.parity
        for a, b in product(first, second)
    )
