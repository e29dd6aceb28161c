"""Recognises calls that carry a state from one to the next, wherever that state is kept."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnvet.adapters.batches import arrays_in, as_numpy
from nnvet.adapters.calls import ModelCall
from nnvet.adapters.functions import TURNS
from nnvet.analysis.trees import Array, Path
from nnvet.source.frames import is_users
from nnvet.tools.probe.passes.forward import is_mask

_MOST_STEPS = 40  # enough to go past a small window
_MOST_ITEMS = 256
_MOST_DEPTH = 6  # a list of layers of a cache, within an argument
_MOST_ELEMENTS = 1 << 24  # of the copies for one call


class State:
    """What a call can read besides its weights: in its arguments, or in its model's attributes."""

    def __init__(self, call: ModelCall, is_after: bool = False) -> None:
        self._framework = call.framework
        is_written = is_after and call.originals and "jax" not in call.framework.packages
        args, kwargs = (
            call.framework.kept(call.originals) if is_written else (call.args, call.kwargs)
        )
        given = (call.function, *args, *kwargs.values(), call.result if is_after else None)
        self.arrays = call.framework.arrays_of(given)
        self._holders: dict[int, tuple[Any, Any]] = {}  # a dict or a list, and what it held
        self._room = _MOST_ELEMENTS
        if "torch" in call.framework.packages and "keras" not in call.framework.packages:
            self._reach(given, _MOST_DEPTH, is_given=True)

    def _reach(self, thing: Any, depth: int, is_given: bool) -> None:
        if callable(thing) and callable(getattr(type(thing), "modules", None)):
            for module in thing.modules() if is_given else ():
                self._hold(vars(module), _MOST_DEPTH, False)
        elif not depth or callable(thing):
            return
        elif isinstance(thing, tuple):
            for part in thing[:_MOST_ITEMS]:
                self._reach(part, depth - 1, is_given)
        elif type(thing) in (dict, list):
            self._hold(thing, depth, is_given)
        elif isinstance(getattr(thing, "__dict__", None), dict) and (is_given or _is_own(thing)):
            self._hold(vars(thing), depth, is_given)

    def _hold(self, holder: Any, depth: int, is_given: bool) -> None:
        if id(holder) in self._holders or len(holder) > _MOST_ITEMS:
            return
        held = holder.copy()
        self._holders[id(holder)] = holder, held
        for key, part in list(held.items() if isinstance(held, dict) else enumerate(held)):
            if not self._framework.is_array(part):
                self._reach(part if key != "_parameters" else None, depth - 1, is_given)
                self.arrays += self._framework.arrays_of(part) if type(part) is tuple else ()
            elif (room := self._room - part.numel()) > 0:
                held[key], self._room = self._framework.kept(part), room
                self.arrays.append(held[key])

    @contextmanager
    def restored(self) -> Iterator[None]:
        now = [(holder, holder.copy()) for holder, _ in self._holders.values()]
        try:
            _fill(list(self._holders.values()))
            yield
        finally:
            _fill(now)


def _is_own(thing: object) -> bool:
    code = getattr(type(thing).__init__, "__code__", None)
    return code is not None and is_users(code.co_filename)


def _fill(holders: list[tuple[Any, Any]]) -> None:
    for holder, held in holders:
        holder.clear()
        (holder.update if isinstance(holder, dict) else holder.extend)(held)


def missing(arrays: Sequence[Any], among: Sequence[Any]) -> list[Array]:
    """The features in `arrays` that none of `among` equals. Masks and zeros say nothing."""
    known = set(map(id, among))
    found = []
    for array in (one for one in arrays if id(one) not in known and "float" in str(one.dtype)):
        numbers = as_numpy(array)
        if numbers is None or not numbers.size or (is_mask(numbers) and numbers.size > 2):
            continue
        alike = (as_numpy(one) for one in among if one.shape == array.shape)
        if not any(one is not None and np.array_equal(numbers, one) for one in alike):
            found.append(numbers)
    return found


@dataclass(eq=False)
class Turn:
    call: ModelCall
    before: State
    after: State | None = None
    is_carried: bool = False  # whether it was given a state that the turn before it made
    chain: list["Turn"] = field(default_factory=list, repr=False)

    @property
    def given(self) -> dict[Path, Array]:
        call = self.call.batched or self.call
        return arrays_in(dict([*enumerate(call.args), *call.kwargs.items()]))


class Steps:
    def __init__(self) -> None:
        self.chains: list[list[Turn]] = []
        self._recent: deque[Turn] = deque(maxlen=8)
        self._turns: Counter[object] = Counter()

    def began(self, call: ModelCall) -> bool:
        """Whether it goes on from an earlier call, so that more from its place are wanted."""
        if self._turns[call.site] >= TURNS or call.sort == "differentiated":
            return False
        self._turns[call.site] += 1
        turn = Turn(call, State(call))
        ended = [one for one in reversed(self._recent) if one.after and one.chain[-1] is one]
        ended.sort(key=lambda one: _code(one.call) != _code(call))
        # A function and the model that it calls each make a chain of their own.
        alike = [one for one in ended if (one.call.sort == "model") == (call.sort == "model")]
        earlier = next((one for one in alike[:2] if _goes_on(one, turn)), None)
        turn.chain = earlier.chain if earlier else []
        turn.chain.append(turn)
        self._recent.append(turn)
        if len(turn.chain) == 2:
            self.chains.append(turn.chain)
        if is_wanted := 1 < len(turn.chain) < _MOST_STEPS:
            del self._turns[call.site]
        return is_wanted

    def ended(self, call: ModelCall) -> None:
        for turn in self._recent:
            if turn.call is call and not (call.sort == "compiled" and call.training):
                turn.after = State(call, is_after=True)

    def forget(self) -> None:
        """The weights have changed."""
        self.chains.clear()
        self._recent.clear()


def _code(call: ModelCall) -> object:
    return getattr(call.function, "__code__", type(call.function))


def _goes_on(earlier: Turn, turn: Turn) -> bool:
    """Not if the script has changed the state in between, as by a reset or a search of beams."""
    assert earlier.after
    call = turn.call
    new = missing(turn.before.arrays, earlier.before.arrays)
    # An NNX model's own variables are seen only as the next call begins.
    own = call.framework.arrays_of((call.function, *filter(callable, call.args)))
    foreign = missing(new, [*earlier.after.arrays, *own])
    turn.is_carried = len(new) > len(foreign)
    if turn.is_carried:
        return len(foreign) <= 1  # the new input
    callers = [one.call.site.spans[:1] for one in (earlier, turn)]
    is_same = _code(earlier.call) == _code(call) and all(callers)
    is_near = is_same and callers[0][0].function == callers[1][0].function
    symbols = [array for array in turn.given.values() if array.dtype.kind == "i" and array.ndim]
    return is_near and not new and any(array.shape[1:] == (1,) for array in symbols[:1])
