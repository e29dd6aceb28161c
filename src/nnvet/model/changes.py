"""What may differ when code is run again. Plain data, so that a rule can propose one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from nnvet.model.location import Span

if TYPE_CHECKING:
    from numpy.typing import NDArray


class OpKey(NamedTuple):
    """The same op in another run, in another process, or after an edit elsewhere."""

    scope: str  # the path of the layer that it ran in, or else the name of the user's function
    name: str
    occurrence: int  # how many ops of that name ran before it in that scope


@dataclass(frozen=True, slots=True)
class EditSource:
    """`text` takes the place of a stretch of one of the user's files. An empty stretch inserts."""

    span: Span  # with both lines and both columns
    text: str


@dataclass(frozen=True, slots=True, eq=False)
class SetInput:
    """It is given in the dtype and on the device of the array that it replaces."""

    path: tuple[int | str, ...]  # a position or a keyword, and then the keys within that argument
    array: NDArray[Any]


@dataclass(frozen=True, slots=True, eq=False)
class ReplaceOp:
    """What takes the place of the first output of these ops. The fields apply in their order."""

    keys: tuple[OpKey, ...] = ()
    source: int | None = None  # one of the op's inputs, rather than its output
    order: NDArray[Any] | None = None  # the flat position that each element is taken from
    shift: NDArray[Any] | None = None
    factor: float = 1


@dataclass(frozen=True, slots=True)
class SetSetting:
    """A capture refuses a name that it does not know."""

    name: str
    value: object


Change = EditSource | SetInput | ReplaceOp | SetSetting
