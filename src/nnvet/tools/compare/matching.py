"""Which of one run's values the other run has too, under whatever name, line or layout."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import islice

import numpy as np

from nnvet.tools.compare import fused
from nnvet.tools.compare.fingerprints import (
    count_of,
    distance,
    is_part,
    is_sequence,
    is_varied,
    mask_share,
    ranked,
    statistics_of,
)
from nnvet.tools.compare.recording import Numbers, Recording, Role

# Two float32 forms of one formula differ by a few times 1e-7, relative to the values' size.
ROUNDING = 1e-6
GROWTH = 10  # one op seldom enlarges the rounding of its inputs by more than this
_NEIGHBOURS = 12  # on each side, in the order of size, that are looked at closely
_MOST_PIECES = 2_500  # that are tried as parts of each other; the first ones matter
_DETOUR = 24  # ops, within which two forms of a formula come together again
_NEGLIGIBLE = 1e-5  # a gradient this much smaller than its step's largest is all rounding
_CARRIED = 1e-4  # for values from before a gap, whose rounding has had time to grow
_DIFFERENCES = ("sub", "mse", "l1", "dist", "statement")
_NO_DETOURS = (Role.GENERATOR, Role.GRADIENT, Role.RATE)


class State(Enum):
    SOUND = auto()  # the other run has it, or gets the same from it by another way
    IDLE = auto()  # it has no match, but only passes on sound values, or is a plain setting
    FIRST = auto()  # it has no match, though all that it is made from is sound or idle
    TAINTED = auto()  # it has no match, and nor has something that it is made from


class Pool:
    """All the values of a run, by size."""

    def __init__(self, recording: Recording) -> None:
        self.nodes = recording.nodes
        self.by_value: dict[object, list[tuple[Numbers, int]]] = {}
        for number, node in enumerate(self.nodes):
            for numbers in filter(None, (node.numbers, *fused.parts_of(node, self.nodes))):
                key = numbers.shape, numbers.statistics
                self.by_value.setdefault(key, []).append((numbers, number))
        self._groups = sorted(self.by_value.values(), key=lambda group: _size(group[0][0]))
        self._sizes = [_size(group[0][0]) for group in self._groups]
        self.masks = {mask_share(group[0][0]) for group in self._groups} - {None}

    def near(self, numbers: Numbers) -> list[tuple[float, Numbers, list[int]]]:
        """The nearest first, each with its distance and the nodes that have it."""
        size, count = _size(numbers), count_of(numbers)
        start, end = (bisect_left(self._sizes, size * (1 + n * ROUNDING)) for n in (-1, 1))
        found = []
        for group in self._groups[
            max(0, start - _NEIGHBOURS) : min(end, start + 200) + _NEIGHBOURS
        ]:
            other = group[0][0]
            if max(count, count_of(other)) % min(count, count_of(other)) == 0:
                found.append((distance(numbers, other), other, [node for _, node in group]))
        return sorted(found, key=lambda entry: entry[0])


def _size(numbers: Numbers) -> float:
    statistics = statistics_of(numbers)
    return statistics.size + statistics.high - statistics.low


class Side:
    """One run's graph, held against the other's values."""

    def __init__(self, recording: Recording, own: Pool, others: Pool) -> None:
        self.recording, self.nodes, self.own, self.others = recording, recording.nodes, own, others
        self._nearest: dict[object, list[tuple[float, Numbers, list[int]]]] = {}
        self.floor = ROUNDING
        self.states: list[State] = []
        self.noise: list[float] = []  # the rounding that each value carries
        self._is_data: list[bool] = []

    def near(self, number: int) -> list[tuple[float, Numbers, list[int]]]:
        if (numbers := self.nodes[number].numbers) is None:
            return []
        if (key := (numbers.shape, numbers.statistics)) not in self._nearest:
            self._nearest[key] = self.others.near(numbers)
        return self._nearest[key]

    def apart(self, number: int) -> float:
        node = self.nodes[number]
        for found, _, others in self.near(number):
            # A schedule that is a step late has every rate that the other has.
            rates = [one for n in others if (one := self.others.nodes[n]).role is Role.RATE]
            if node.role is not Role.RATE or node.stretch in [o.stretch for o in rates or [node]]:
                return found
        return 1.0

    def tolerance(self, number: int) -> float:
        node, near = self.nodes[number], self.near(number)
        epsilons = [one.epsilon for one in (node.numbers, near and near[0][1]) if one]
        if not any(epsilons):
            return 0
        floor = _CARRIED if node.role is Role.CARRIED else self.floor
        return max(floor, 2 * max(epsilons), GROWTH * self.inherited(number))

    def inherited(self, number: int) -> float:
        return max((self.noise[one] for one in self.nodes[number].inputs), default=0)

    def equals(self, number: int) -> Iterator[tuple[Numbers, list[int]]]:
        """The other run's values that hold the same elements."""
        tolerance = self.tolerance(number)
        return ((one, nodes) for apart, one, nodes in self.near(number) if apart <= tolerance)

    def matches(self, number: int) -> set[int]:
        return {node for _, nodes in self.equals(number) for node in nodes}

    def judge(self, floor: float) -> None:
        """Sets `states`. A difference below `floor` counts as rounding."""
        self.floor, self.noise, self._is_data = floor, [], []
        is_matched: list[bool] = []
        for number, node in enumerate(self.nodes):
            apart, count = self.apart(number), count_of(node.numbers) if node.numbers else 0
            is_close = (
                count
                and apart <= self.tolerance(number)
                and not self._is_chance(number, is_matched)
            )
            is_close = is_close or number in self._negligible
            is_matched.append(bool(is_close or number in self._pieces))
            is_drifting = is_close and node.numbers and node.numbers.epsilon
            self.noise.append(apart if is_drifting else self.inherited(number) * (not is_close))
            is_array = count > 1 or node.role not in (Role.STATEMENT, Role.MOVED, Role.CARRIED)
            self._is_data.append(is_array or any(self._is_data[one] for one in node.inputs))
        is_sound = self._with_detours(is_matched)
        self.states = []
        for number, node in enumerate(self.nodes):
            spoilt = [n for n in node.inputs if self.states[n] in (State.FIRST, State.TAINTED)]
            if is_sound[number] and not (spoilt and self._is_reordered(number, spoilt)):
                self.states.append(State.SOUND)
            elif spoilt:
                self.states.append(State.TAINTED)
            else:
                self.states.append(State.IDLE if self._is_idle(number) else State.FIRST)

    def _is_chance(self, number: int, is_matched: list[bool]) -> bool:
        """A count, or a share of a few, is soon found somewhere in the other run."""
        node = self.nodes[number]
        assert node.numbers
        is_round = (statistics_of(node.numbers).mean * 1024).is_integer()
        is_lone = count_of(node.numbers) == 1 and is_round
        return is_lone and any(self._is_data[one] and not is_matched[one] for one in node.inputs)

    def _is_reordered(self, number: int, spoilt: list[int]) -> bool:
        """Rows that were shuffled by other indices still have the same elements."""
        numbers = self.nodes[number].numbers
        given = (self.nodes[one].numbers for one in spoilt)
        if not (numbers and self.is_moved(number) and any(o and is_sequence(o) for o in given)):
            return False
        tolerance = self.tolerance(number)
        return all(distance(numbers, one, True) > tolerance for one, _ in self.equals(number))

    def _with_detours(self, is_matched: list[bool]) -> list[bool]:
        """A value that leads to a matched one is a step of another way to compute that."""
        left = [0] * len(self.nodes)
        for number in reversed(range(len(self.nodes))):
            node = self.nodes[number]
            if is_matched[number]:
                left[number] = _DETOUR * self._is_telling(number)
            # A size, a mask or an index can be right though what it is taken from is not.
            is_exact = node.numbers and not node.numbers.epsilon
            for one in node.inputs if left[number] > 1 and not is_exact else ():
                # What nearly matches is the same value gone wrong, which a later op has hidden.
                is_near = 0 < self.apart(one) < 0.01 and self._has_twin(one)
                if not (is_matched[one] or is_near or self.nodes[one].role in _NO_DETOURS):
                    left[one] = max(left[one], left[number] - 1)
        return [matched or steps > 0 for matched, steps in zip(is_matched, left, strict=True)]

    def _has_twin(self, number: int) -> bool:
        numbers = self.nodes[number].numbers
        return bool(numbers and count_of(numbers) == count_of(self.near(number)[0][1]) > 1)

    def _is_telling(self, number: int) -> bool:
        """Whether its match says that its inputs were right."""
        node = self.nodes[number]
        if not node.numbers or self.is_moved(number) or node.name == "data":
            return False
        if number in self.updates or number in self._negligible:
            return False  # a small step, or Adam's first, hides a wrong gradient
        statistics = statistics_of(node.numbers)
        is_precise = count_of(node.numbers) == 1 and not (statistics.mean * 1024).is_integer()
        is_float = bool(node.numbers.epsilon) and node.role is not Role.CARRIED
        return (
            is_float
            and (is_varied(node.numbers) or is_precise)
            and self.noise[number] <= 3 * ROUNDING
        )

    @cached_property
    def updates(self) -> set[int]:
        """What is computed from gradients, up to the next step's weights."""
        weights = {
            n for key, nodes in self.recording.results.items() if "weights" in key for n in nodes
        }
        found: set[int] = set()
        for number, node in enumerate(self.nodes):
            if node.role is Role.GRADIENT or any(
                n in found and n not in weights for n in node.inputs
            ):
                found.add(number)
        return found

    @cached_property
    def _negligible(self) -> set[int]:
        """Those that are all rounding: a gradient or a difference that is zero in theory."""
        sizes = [statistics_of(one.numbers).rms if one.numbers else 0 for one in self.nodes]
        gradients = [
            n for n in self.arrays(range(len(sizes))) if self.nodes[n].role is Role.GRADIENT
        ]
        largest = dict(sorted((self.nodes[n].stretch, sizes[n]) for n in gradients))
        bounds = {number: largest[self.nodes[number].stretch] for number in gradients}
        for number, node in enumerate(self.nodes):
            given = sorted(
                sizes[one] for one in node.inputs if self.nodes[one].role is not Role.GENERATOR
            )
            if node.name in _DIFFERENCES and given[1:] and given[-1] < 1.001 * given[-2]:
                bounds[number] = given[-1]
        return {number for number, size in bounds.items() if 0 < sizes[number] < _NEGLIGIBLE * size}

    @cached_property
    def _pieces(self) -> set[int]:
        """Those that are a part of one of the other's values, or are made up of several of them."""
        own = [
            (numbers, number)
            for number, node in enumerate(self.nodes)
            if (numbers := node.numbers) and _is_divisible(numbers) and self.apart(number) > 1e-4
            if node.role is not Role.MOVED
        ][:_MOST_PIECES]
        others = [
            group[0]
            for group in self.others.by_value.values()
            if _is_divisible(group[0][0]) and self.others.nodes[group[0][1]].role is not Role.MOVED
        ][: 2 * _MOST_PIECES]
        found = {number for _, parts in _parts(own, others) for _, number in parts}
        for (whole, number), parts in _parts(others, own):
            if sum(count_of(part) for part, _ in parts) >= count_of(whole):
                found.add(number)
        return found | self._stretches_of_labels()

    def _stretches_of_labels(self) -> set[int]:
        """Integers that were computed a batch at a time. A short last batch must end the whole."""
        own, others = (
            {
                number: numbers.elements.tobytes()
                for number, node in enumerate(nodes)
                if node.role is Role.COMPUTED and (numbers := node.numbers)
                if is_sequence(numbers) and numbers.elements is not None and count_of(numbers) > 1
            }
            for nodes in (self.nodes, self.others.nodes)
        )
        wholes = set(islice(others.values(), _MOST_PIECES))
        return {
            number
            for number, part in islice(own.items(), _MOST_PIECES)
            if any(part in one if len(part) >= 64 else one.endswith(part) for one in wholes)
        }

    def is_moved(self, number: int) -> bool:
        node = self.nodes[number]
        if node.role is not Role.STATEMENT or not node.numbers or node.numbers.elements is None:
            return node.role is Role.MOVED
        given = (
            self.nodes[one] for one in node.inputs if self.nodes[one].role is not Role.GENERATOR
        )
        pools = [o.numbers.elements for o in given if o.numbers and o.numbers.elements is not None]
        probes = node.numbers.elements[:: max(1, node.numbers.elements.size // 16)]
        return bool(pools and np.isin(probes, np.concatenate(pools)).all())

    def _is_idle(self, number: int) -> bool:
        node = self.nodes[number]
        if node.numbers is None or not self._is_data[number] or self.is_moved(number):
            return True
        statistics = statistics_of(node.numbers)
        is_constant = count_of(node.numbers) > 1 and statistics.low == statistics.high
        is_blank = is_constant and node.role is not Role.GRADIENT
        return is_blank or mask_share(node.numbers) in self.others.masks

    def is_data(self, number: int) -> bool:
        """Whether an array or a draw went into it."""
        return self._is_data[number]

    def firsts(self, region: list[int]) -> list[int]:
        return [number for number in region if self.states[number] is State.FIRST]

    def arrays(self, numbers: Iterable[int]) -> list[int]:
        nodes = ((n, self.nodes[n]) for n in numbers if self.nodes[n].role is not Role.GENERATOR)
        return [n for n, node in nodes if node.numbers and count_of(node.numbers) > 1]

    def region(self, results: list[int]) -> list[int]:
        """All without a match that leads to `results` through others without one, in order."""
        found, waiting = set(), [one for one in results if self.states[one] is not State.SOUND]
        while waiting:
            if (number := waiting.pop()) not in found:
                found.add(number)
                inputs = self.nodes[number].inputs
                waiting += (one for one in inputs if self.states[one] is not State.SOUND)
        return sorted(found)


def _is_divisible(numbers: Numbers) -> bool:
    """A few values that are often repeated are soon found among others."""
    if not numbers.epsilon or numbers.elements is None:
        return False
    return int(np.count_nonzero(np.diff(ranked(numbers)))) >= min(8, max(2, count_of(numbers) // 2))


Entry = tuple[Numbers, int]


def _parts(parts: list[Entry], wholes: list[Entry]) -> Iterator[tuple[Entry, list[Entry]]]:
    """Each whole, with those of `parts` whose elements are all among its own."""
    counts = np.array([count_of(one) for one, _ in parts], int)
    ends = np.array([statistics_of(one)[3:5] for one, _ in parts]).reshape(-1, 2)
    for entry in wholes if parts else ():
        whole = entry[0]
        slack = 3 * ROUNDING * statistics_of(whole).rms
        # Among many elements, a few are found by chance.
        fits = (counts < count_of(whole)) & (counts >= 4)
        if not (places := np.flatnonzero(fits)).size:
            continue
        among = ranked(whole)
        found = np.searchsorted(among, ends[places] + slack) > np.searchsorted(
            among, ends[places] - slack
        )
        likely = (parts[place] for place in places[found.all(1)])
        yield entry, [one for one in likely if is_part(one[0], whole, 3 * ROUNDING)]


def sides_of(old: Recording, new: Recording) -> tuple[Side, Side]:
    first, second = Pool(old), Pool(new)
    return Side(old, first, second), Side(new, second, first)
