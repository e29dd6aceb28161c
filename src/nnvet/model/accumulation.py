"""The micro-batches of one update, and how much each counted."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nnvet.model.location import Span

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass
class MicroBatch:
    gradient: NDArray[Any]  # a sample of what it added, at the same places for each
    weight: float  # of each of its terms in that; one large batch gives all the same
    terms: float | None = None  # their number, if the loss is their mean


@dataclass
class Accumulation:
    micro_batches: list[MicroBatch] = field(default_factory=list)
    total: float | None = None  # the update's gradient over one large batch's, where that is known
    is_scale_free: bool = False  # whether the optimizer divides by the gradient's own size
    span: Span | None = None  # of the loss
    clipped: Span | None = None  # where the sum was clipped before its last part
