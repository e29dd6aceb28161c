"""Follows a dtype or a device back to the op that brought it in."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, islice

from nnvet.analysis.lineage import ancestors, enclosing_calls
from nnvet.analysis.shapes.history import CREATING, is_held
from nnvet.analysis.shapes.variables import Stack, attributes_read
from nnvet.model.findings import Suspect
from nnvet.model.graph import Foreign, Op, Value
from nnvet.model.kinds import Kind
from nnvet.source.names import full_name
from nnvet.source.text import node_at

Trait = Callable[[Value], str]

MOST_VALUES = 200


@dataclass(frozen=True)
class Entry:
    """Where a trait first appeared, and the op at which it then spread to other data."""

    value: Value
    spread: Op | None
    way: tuple[Value, ...]  # all that had the trait since, newest first

    def suspects(self, trait: str) -> tuple[Suspect, ...]:
        """A conversion may have been left out on any line of the way."""
        ops = {one.op.site.span: one.op for one in self.way if one.op}
        lines = {(span.file, span.line): (span, op) for span, op in ops.items() if span}
        return tuple(Suspect(span, f"{op.name} passes {trait} on") for span, op in lines.values())

    @property
    def foreign(self) -> Foreign | None:
        """The NumPy array, or the like, that the trait came with."""
        op = self.value.op
        things = (op.args.get("source"), *op.operands) if op else ()
        return next((thing for thing in things if isinstance(thing, Foreign)), None)


def entry_of(value: Value, trait: Trait) -> Entry:
    spread, way = None, [value]
    while (op := value.op) and (op.kind is Kind.PARAMETER or not is_held(value)):
        alike = [source for source in op.inputs if trait(source) == trait(value)]
        if op.kind is Kind.ELEMENTWISE and 0 < len(alike) < len(op.inputs):
            spread = op
        # A scalar tensor promotes nothing.
        source = min(alike, key=lambda one: (not one.shape, is_held(one)), default=None)
        source = source or _pattern(value, op, trait)
        if source is None:
            break
        way.append(value := source)
    return Entry(value, spread, tuple(way))


def _pattern(value: Value, op: Op, trait: Trait) -> Value | None:
    """The data that `op` most likely read the trait off, as in `t.to(sample.dtype)`."""
    span = op.site.span
    if op.kind not in (Kind.CAST, *CREATING) or is_held(value) or span is None:
        return None
    if op.site.direct and not _reads_trait(op.site.spans):
        return None
    given = (one for call in enclosing_calls(op.call) for one in call.inputs.values())
    earlier = islice(ancestors(*op.inputs), MOST_VALUES)
    return next((v for v in chain(given, earlier) if trait(v) == trait(value) and v.shape), None)


def _reads_trait(stack: Stack) -> bool:
    """Whether the line takes a dtype or a device from an array, at once or through variables."""
    read = attributes_read(node_at(stack[0]), stack)
    own = (one for one in read if not full_name(one, stack[0].file).startswith("torch."))
    return any(one.attr in ("dtype", "device") for one in own)
