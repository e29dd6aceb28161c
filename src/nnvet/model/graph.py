"""The data flow of a run: values, the ops that made them, and the calls that those ran in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any

from nnvet.model.contents import Contents, Stats
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE, Site

if TYPE_CHECKING:
    from numpy.typing import NDArray

# An axis that a symbolic graph leaves open, such as Keras's batch axis, has the size UNKNOWN.
Shape = tuple[int, ...]
UNKNOWN = -1


class Role(StrEnum):
    COMPUTED = auto()
    INPUT = auto()  # first seen as an operand: its maker was not watched
    BATCH = auto()  # handed out by a data loader or by `fit`; axis 0 is the batch
    PARAMETER = auto()
    BUFFER = auto()


@dataclass(slots=True, eq=False, repr=False)
class Value:
    """One state of one array. A write in place makes a new Value, except for a parameter."""

    shape: Shape
    dtype: str  # as NumPy spells it: "float32", "bool"; also "bfloat16"
    device: str = "cpu"
    tracks_gradient: bool = False
    op: Op | None = None
    site: Site = NOWHERE  # where it was made or, with no `op`, first seen
    role: Role = Role.COMPUTED
    name: str = ""  # of a parameter or buffer within its owner, or of an argument
    owner: Component | None = None
    contents: Contents | None = None

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_inexact(self) -> bool:
        """Float or complex, and so able to carry a gradient or a NaN."""
        return self.is_float or "complex" in self.dtype

    @property
    def full_name(self) -> str:
        """A parameter's or buffer's name within its model: `encoder.0.weight`."""
        path = self.owner.path if self.owner else ""
        return ".".join(filter(None, (path, self.name))) or "a weight"

    @property
    def array(self) -> NDArray[Any] | None:
        """All the elements, if they were kept."""
        return self.contents.array if self.contents and self.contents.whole else None

    @property
    def stats(self) -> Stats | None:
        """Statistics of the elements or of a sample of them, if any were kept."""
        return self.contents.stats if self.contents else None

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} from {self.op.name if self.op else self.role}>"


@dataclass(frozen=True, slots=True)
class Foreign:
    """An argument that the record describes but does not keep, such as a NumPy array."""

    type: str
    dtype: str = ""
    shape: Shape | None = None


class Op:
    """One operation. An op that raised has no outputs; nor has one that the record let go of."""

    __slots__ = (
        "_args",
        "call",
        "forward",
        "inputs",
        "kind",
        "name",
        "number",
        "operands",
        "outputs",
        "site",
        "step",
    )

    def __init__(
        self,
        name: str,
        kind: Kind,
        inputs: tuple[Value, ...],
        site: Site,
        operands: tuple[Any, ...] | None = None,
        args: Mapping[str, Any] | None = None,
        call: Call | None = None,
        forward: Op | None = None,
    ) -> None:
        self.name = name
        self.kind = kind
        self.inputs = inputs  # every Value that it read, the main operand first
        self.site = site
        # The positional arguments, plain numbers included.
        self.operands = inputs if operands is None else operands
        self._args = args
        self.call = call  # the innermost component call that it ran in
        self.forward = forward  # set on gradient code only
        self.outputs: tuple[Value, ...] = ()
        self.number = 0  # rises in the order of execution; set with `step` by `Record.add`
        self.step = 0

    @property
    def args(self) -> Mapping[str, Any]:
        """The settings, under the keys that `Kind` lists."""
        if self._args is None:
            self._args = self._read_args()
        return self._args

    def _read_args(self) -> Mapping[str, Any]:
        """Adapters on a hot path override this, to translate arguments only when a rule asks."""
        return {}

    def release(self) -> None:
        """Cut the links that would keep the rest of the graph alive."""
        self.inputs = self.operands = self.outputs = ()
        self._args = self.call = self.forward = None

    def __repr__(self) -> str:
        return f"<{self.name} {list(self.inputs)} -> {list(self.outputs)} at {self.site}>"


@dataclass(slots=True, eq=False)
class Component:
    """A layer, a model, or one of the user's functions."""

    type: str  # "Linear"; a function's qualified name
    built: Site = NOWHERE  # where its constructor was called
    path: str = ""  # within its outermost model: "encoder.0.attention"
    settings: Mapping[str, Any] = field(default_factory=dict)  # plain ones: {"in_features": 400}
    is_users: bool = False  # whether its code is the user's own
    copy_of: Component | None = None  # the first of the layers that a deep copy came from
    # Where the framework makes them ahead of the first call: its own weights, and its children.
    weights: Sequence[Value] = ()
    parts: Sequence[Component] = ()


@dataclass(slots=True, eq=False)
class Call:
    """One call of a component. Nested arguments have names such as `extras['obs']`."""

    component: Component
    site: Site
    inputs: dict[str, Value]
    parent: Call | None = None
    training: bool | None = None
    outputs: dict[str, Value] = field(default_factory=dict)
