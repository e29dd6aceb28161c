"""A located break of symmetry, as the pattern rules read it."""

from dataclasses import dataclass
from functools import cached_property

from nnvet.analysis.lineage import ancestors, parents
from nnvet.model.graph import Component, Op, Value
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.symmetry.blame import Blame
from nnvet.tools.equivariance.symmetry.comparison import Comparison
from nnvet.tools.equivariance.symmetry.groups import Family, Group
from nnvet.tools.equivariance.symmetry.natures import Nature
from nnvet.tools.equivariance.symmetry.walks import is_public, library_calls

_DRAWS = ("rand", "bernoulli", "uniform", "multinomial", "gumbel", "exponential")
_TRANSPARENT = (Kind.RESHAPE, Kind.TRANSPOSE, Kind.COPY, Kind.CAST, Kind.EXPAND, Kind.PAD)


@dataclass(frozen=True)
class Breach:
    blame: Blame
    op: Op
    group: Group
    translation: Comparison | None  # the same trace under a translation, if that fails too

    @property
    def value(self) -> Value:
        return self.blame.value

    @property
    def comparison(self) -> Comparison:
        return self.blame.comparison

    @property
    def family(self) -> Family:
        return self.comparison.transform.family

    @property
    def layer(self) -> Component | None:
        """The library's layer that the op ran in, if the user did not write the op."""
        return next((call.component for call in library_calls(self.op) if is_public(call)), None)

    @property
    def name(self) -> str:
        return self.layer.type if self.layer else self.op.name

    @cached_property
    def moving(self) -> list[Value]:
        """The operands that the group acts on."""
        return [value for value in dict.fromkeys(self.op.inputs) if self.comparison.moves(value)]

    @property
    def fixed(self) -> list[Value]:
        return [value for value in self.op.inputs if value not in self.moving]

    @property
    def mixes_components(self) -> bool:
        """Whether the transform mixes a feature's components, as a rotation does."""
        return self.family in (Family.ROTATION, Family.MIRROR) and not self.blame.mistyped

    @cached_property
    def draw(self) -> Value | None:
        """An operand that is drawn at random, whatever the input."""
        inputs = set(self.comparison.trace.inputs.values())
        for value in self.fixed:
            lineage = list(ancestors(value))
            if inputs.isdisjoint(lineage) and any(one.op and is_draw(one.op) for one in lineage):
                return value
        return None

    def nature(self, value: Value) -> Nature:
        if self.translation and self.translation.nature(value) is Nature.POINT:
            return Nature.POINT
        return self.comparison.nature(value)

    def parts(self) -> list[Value]:
        """The moving operands; for a concatenation of unlike parts, those parts that move."""
        found: list[Value] = []
        for value in self.moving:
            joined = self.joined(value)
            found += filter(self.comparison.moves, parents(joined)) if joined else [value]
        return found

    def joined(self, value: Value) -> Value | None:
        """The concatenation that `value` is, if it holds invariant parts too."""
        while value.op and value.op.kind in _TRANSPARENT:
            value = value.op.inputs[0]
        is_join = value.op and value.op.kind in (Kind.CONCAT, Kind.STACK)
        return value if is_join and not all(map(self.comparison.moves, parents(value))) else None


def is_draw(op: Op) -> bool:
    words = op.name.lower()
    return op.kind is Kind.DROPOUT or words == "normal" or any(word in words for word in _DRAWS)
