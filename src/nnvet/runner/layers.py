"""The shapes at each layer up to the end of the first step, which `nnvet compare` reads."""

from collections.abc import Mapping

from nnvet.analysis.lineage import enclosing_calls
from nnvet.analysis.wording import listed, shape_text
from nnvet.model.graph import Value
from nnvet.model.record import Record

MOST_VARIANTS = 4  # training, evaluation and their short last batches


def layer_shapes(record: Record) -> dict[str, list[str]]:
    """`{"Net.head": ["(32, 64) -> (32, 10)"]}`, from the ops that the record keeps anyway."""
    innermost = dict.fromkeys(op.call for op in record.lasting_ops)
    calls = {call: None for inner in innermost for call in [*enclosing_calls(inner)][::-1]}
    table: dict[str, list[str]] = {}
    for call in calls:
        *_, model = enclosing_calls(call)
        own = call.component.path or ("" if call is model else call.component.type)
        variants = table.setdefault(f"{model.component.type}.{own}".rstrip("."), [])
        text = f"{_text(call.inputs)} -> {_text(call.outputs)}"
        if text not in variants and len(variants) < MOST_VARIANTS:
            variants.append(text)
    return table


def _text(arrays: Mapping[str, Value]) -> str:
    return listed((shape_text(value.shape) for value in arrays.values()), most=6) or "nothing"
