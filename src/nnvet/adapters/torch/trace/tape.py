"""What it takes to run the latest segment of work again.

Calls outside every module are taped one by one, and each outermost module as a single call. Of
the tensors, only those that came from outside the tape are kept: in the main, the batch.
"""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from nnvet.adapters.torch import _compat
from nnvet.adapters.torch.trace.devices import RandomState, random_state
from nnvet.adapters.torch.trace.shards import MOST_KEPT_BYTES, SHARE_OF_EACH
from nnvet.model.graph import Role, Value
from nnvet.model.location import Site

MOST_CALLS = 2000  # far more than a step makes outside its models
# A tensor that the script has dropped stays alive until the step ends, if it is this small.
MOST_BYTES_EACH = 8 << 20
MOST_BYTES = 16 << 20
MOST_PINNED_BYTES = 256 << 20  # a batch that outlives its pass; larger ones make a wait look short


@dataclass(slots=True)
class Conditions:
    """The global state that a call ran under."""

    gradients: bool
    autocast: dict[str, torch.dtype]
    random: RandomState | None

    @classmethod
    def now(cls, random: bool = False) -> "Conditions":
        # A reentrant checkpoint runs without a graph, and builds it later.
        gradients = torch.is_grad_enabled() or _compat.in_custom_function()
        autocast = {}
        if _compat.any_autocast():
            enabled = filter(torch.is_autocast_enabled, _compat.AUTOCAST_DEVICES)
            autocast = {device: torch.get_autocast_dtype(device) for device in enabled}
        return cls(gradients, autocast, random_state() if random else None)


@dataclass(slots=True, eq=False)
class Answer:
    """What a collective has brought from the other ranks."""

    op: object
    shapes: list[torch.Size]
    _kept: list[tuple[Tensor, int]] = field(default_factory=list)

    def keep(self, tensors: Sequence[Tensor]) -> None:
        self._kept = [(tensor, _version_of(tensor)) for tensor in tensors]

    def tensors(self) -> list[Tensor] | None:
        """None if they were too large to keep, or have been written to since."""
        intact = [tensor for tensor, version in self._kept if _version_of(tensor) == version]
        return intact if len(intact) == len(self.shapes) else None


def _version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else _compat.version_of(tensor)


@dataclass(slots=True, eq=False)
class Entry:
    callee: Any  # a function, or a weak reference to a module
    args: tuple[Any, ...]  # with Values for tensors, and weak references for other objects
    kwargs: dict[str, Any]
    inputs: Sequence[Value]
    site: Site
    conditions: Conditions
    answers: Sequence[Answer] = ()  # of its collectives, and of any up to the next entry
    outputs: Sequence[Value] = ()


class Tape:
    def __init__(self, earlier: "Tape | None" = None) -> None:
        self.entries: list[Entry] = []
        self.makers: dict[Value, Entry] = {}
        self.earlier = earlier  # the segment before, if the weights have not changed since
        self._held: dict[Value, tuple[Callable[[], Tensor | None], Tensor | None]] = {}
        self._bytes = 0
        self._has_large = False  # an input that is not kept alive
        self.kept: list[object] = []  # what entries refer to weakly, and nothing else holds
        self._answers: list[Answer] = []
        self._room_for_answers = MOST_KEPT_BYTES
        self.answers_in_backward: Sequence[Answer] = ()
        self.overwritten: dict[Value, Answer] = {}  # by a collective that the script called
        if earlier is not None:
            earlier.earlier = None

    def listen(self) -> list[Answer]:
        """The answers from now until the next call of this."""
        self._answers = []
        return self._answers

    def hear(self, answer: Answer, size: int, value: Value | None) -> bool:
        """Whether there is room for its tensors. `value` is what it has written over."""
        if len(self._answers) >= MOST_CALLS:
            return False
        self._answers.append(answer)
        if size > self._room_for_answers * SHARE_OF_EACH:
            return False
        self._room_for_answers -= size
        if value in self.makers:
            self.overwritten[value] = answer
        return True

    def hold(self, values: Sequence[Value], tensors: Sequence[Tensor]) -> None:
        for value, tensor in zip(values, tensors, strict=True):
            if value not in self._held:
                alias = None if value in self.makers else self._alias(value, tensor)
                self._held[value] = (weakref.ref(tensor), alias)

    def _alias(self, value: Value, tensor: Tensor) -> Tensor | None:
        """Another name for the same memory, which keeps neither the object nor its graph alive."""
        if value.role is Role.PARAMETER or type(tensor) is not Tensor:
            return None
        try:
            size = tensor.untyped_storage().nbytes()
        except RuntimeError:  # sparse and vectorised tensors have no storage
            return None
        if size > MOST_BYTES_EACH or self._bytes + size > MOST_BYTES or _compat.under_transform():
            self._has_large = True
            return None
        self._bytes += size
        return tensor.detach()

    def add(self, entry: Entry, outputs: Sequence[Value]) -> None:
        entry.outputs = outputs
        self.entries.append(entry)
        for value in outputs:
            self.makers[value] = entry

    def held(self, value: Value) -> Tensor | None:
        if value not in self._held:
            return self.earlier.held(value) if self.earlier else None
        reference, alias = self._held[value]
        tensor = reference()
        return alias if tensor is None else tensor

    def needed_for(self, values: Sequence[Value]) -> list[Entry]:
        """The entries that made `values`, in order."""
        tapes = [self.earlier, self] if self.earlier else [self]
        return _makers_of(values, [entry for tape in tapes for entry in tape.entries])

    def runnable_for(self, values: Sequence[Value]) -> list[Entry]:
        """Likewise, but where a large input is gone, from what the script has made of it.

        That is the usual loop on a GPU, where `x = x.to(device)` lets go of the host's batch.
        """
        made: set[Value] = set()
        runnable = []
        for entry in self.needed_for(values):
            if all(value in made or self._is_intact(value, entry) for value in entry.inputs):
                made.update(entry.outputs)
                runnable.append(entry)
            elif not set(values).isdisjoint(entry.outputs):
                runnable.append(entry)  # so that the replay says what is missing
        return _makers_of(values, runnable)

    def starts_of(self, entries: Sequence[Entry]) -> dict[Value, Tensor]:
        """The inputs that none of `entries` made, as far as they are still alive."""
        made = {output for entry in entries for output in entry.outputs}
        given = (one for entry in entries for one in entry.inputs if one not in made)
        return {one: tensor for one in given if (tensor := self.held(one)) is not None}

    def pin(self, value: Value) -> list[Tensor] | None:
        """The large tensors that a later replay of `value` needs alive; None if too large."""
        if not self._has_large:
            return []
        starts = self.starts_of(self.runnable_for([value]))
        tensors = [tensor for one, tensor in starts.items() if one.role is not Role.PARAMETER]
        size = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
        return tensors if size <= MOST_PINNED_BYTES else None

    def _is_intact(self, value: Value, user: Entry) -> bool:
        """Whether the tensor is alive, and was not written over by `user`."""
        tensor = self.held(value)
        return tensor is not None and not any(self.held(one) is tensor for one in user.outputs)


def _makers_of(values: Sequence[Value], entries: list[Entry]) -> list[Entry]:
    wanted = set(values)
    needed = []
    for entry in reversed(entries):
        if not wanted.isdisjoint(entry.outputs):
            wanted.update(entry.inputs)
            needed.append(entry)
    return needed[::-1]
