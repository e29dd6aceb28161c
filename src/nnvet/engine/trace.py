"""The record of one run of a step, with each op under a key that other runs share."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from nnvet.analysis.trees import Path
from nnvet.model.changes import OpKey, ReplaceOp
from nnvet.model.graph import Call, Op, Value
from nnvet.model.location import Site, Span
from nnvet.model.record import Record


class Trace(Record):
    """It lets go of nothing. Without `keeps_numbers` it only serves to find the ops to replace."""

    def __init__(
        self, replacements: Mapping[OpKey, ReplaceOp] | None = None, keeps_numbers: bool = True
    ) -> None:
        super().__init__()
        self.keeps_numbers = keeps_numbers
        self.replacements = replacements or {}
        self.ops: dict[OpKey, Op] = {}
        self.calls: list[Call] = []  # in the order in which they ended
        self.inputs: dict[Path, Value] = {}
        self.outputs: dict[Path, Value] = {}
        self._counts: Counter[tuple[str, str]] = Counter()

    def replacement_for(self, op: Op) -> ReplaceOp | None:
        """`op` is the next to be added."""
        return self.replacements.get(self._key(op)) if self.replacements else None

    def add(self, op: Op) -> Op:
        key = self._key(op)
        self.ops[key] = op
        self._counts[key.scope, key.name] += 1
        op.number = len(self.ops)
        return op

    def leave(self, call: Call) -> None:
        super().leave(call)
        self.calls.append(call)

    @cached_property
    def by_site(self) -> dict[tuple[Site, str, int], Op]:
        """Pairs the runs of one process even where they took different branches."""
        counts: Counter[tuple[Site, str]] = Counter()
        ops = {}
        for op in self.ops.values():
            ops[op.site, op.name, counts[op.site, op.name]] = op
            counts[op.site, op.name] += 1
        return ops

    def _key(self, op: Op) -> OpKey:
        scope = (self.call and self.call.component.path) or _function_of(op.site)
        return OpKey(scope, op.name, self._counts[scope, op.name])


def _function_of(site: Site) -> str:
    if not site.frames:
        return ""
    frame = site.frames[0]  # to resolve its span would cost more than the op
    return frame.function if isinstance(frame, Span) else frame[0].co_qualname
