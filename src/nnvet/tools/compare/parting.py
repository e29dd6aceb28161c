"""Finds the value at which two runs part, by walking back from a result that differs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

from nnvet.tools.compare.fingerprints import count_of, distance, lone, typical_distance
from nnvet.tools.compare.matching import GROWTH, ROUNDING, Side, State
from nnvet.tools.compare.recording import Node, Recording, Role

# A large difference is looked for first, since rounding cannot be mistaken for one.
_FLOORS = (1e-4, ROUNDING)
_ORDER = ("weights", "loss", "gradients")  # within a step
_LEAST = {"weights": 0.3 * ROUNDING, "loss": 3 * ROUNDING, "gradients": 1e-4}  # that is no rounding
# These turn the least difference in their input into a large one.
_JUMPY = {"argmax", "argmin", "argsort", "sort", "topk", "round", "floor", "sign", "multinomial"}
_JUMPY |= {"gt", "lt", "ge", "le", "eq", "ne"}


@dataclass(frozen=True)
class Result:
    """What both runs should agree on, and its nodes in each."""

    word: str  # one of `_ORDER`, or "output"
    step: int
    old: list[int]
    new: list[int]


@dataclass(frozen=True)
class Parting:
    result: Result
    old: list[int]  # all without a match that leads to the result, in order
    new: list[int]
    first: int  # the new run's first value that differs
    twin: int | None  # what the old run has in its place


def training_results(old: Recording, new: Recording, steps: frozenset[int]) -> list[Result]:
    """JAX does not say which of its values are the gradients, so one side may have none."""
    keys = (key for key in old.results.keys() | new.results.keys() if key[0] in steps)
    return [
        Result(word, step, old.results.get((step, word), []), new.results.get((step, word), []))
        for step, word in sorted(keys, key=lambda key: (key[0], _ORDER.index(key[1])))
        if (step, "weights") in old.results and (step, "weights") in new.results
    ]


def last_results(old: Recording, new: Recording) -> list[Result]:
    """For scripts that take no step: the values that they print, in full, or else their last."""
    if not (old.lines or new.lines):
        ends = (_floats(run, range(len(run.nodes)))[-1:] for run in (old, new))
        return [Result("output", 0, *ends)]
    first, second = (
        _floats(
            run, [n for line in run.lines[-20:] if line.node for n in run.nodes[line.node].inputs]
        )
        for run in (old, new)
    )
    pairs = (
        (one, old.nodes[one].numbers, twin, new.nodes[twin].numbers)
        for one, twin in product(first, second)
    )
    return [
        Result("output", 0, [one], [twin])
        for one, before, twin, now in pairs
        if before and now and before.shape == now.shape and 1e-4 < distance(before, now) < 1e-2
    ]


def _floats(run: Recording, numbers: Iterable[int]) -> list[int]:
    """Python's own may come from a clock."""
    nodes = ((number, run.nodes[number]) for number in numbers)
    return [
        n
        for n, one in nodes
        if one.numbers and one.numbers.epsilon and not (lone(one) and one.role is Role.STATEMENT)
    ]


def parting_of(old: Side, new: Side, results: list[Result]) -> Parting | None:
    """None if every result agrees, or differs only by rounding that has grown."""
    for floor in _FLOORS:
        old.judge(floor)
        new.judge(floor)
        parting = next(filter(None, (_from(old, new, result) for result in results)), None)
        # A difference that the coarse floor has let through may be the one that matters.
        if parting and (floor == ROUNDING or _noise_before(new, parting) <= 3 * ROUNDING):
            return None if _is_amplified(new, parting) else parting
    return None


def _noise_before(side: Side, parting: Parting) -> float:
    """Of all that the differing values are made from, beyond what a narrow type accounts for."""
    given = {one for number in parting.new for one in side.nodes[number].inputs}
    sound = [(one, side.nodes[one].numbers) for one in given if side.states[one] is State.SOUND]
    return max((side.noise[one] - 2 * n.epsilon for one, n in sound if n), default=0)


def _from(old: Side, new: Side, result: Result) -> Parting | None:
    first, second = (
        _differing(old, result.old, result.word),
        _differing(new, result.new, result.word),
    )
    if result.word == "gradients" and not (result.old and result.new):
        first, second = (
            first or _gradients(old, result, second),
            second or _gradients(new, result, first),
        )
    if result.word == "weights" and result.step and not (first and second):
        first = first or _unmoved(old, result.old, second)
        second = second or _unmoved(new, result.new, first)
    if result.word == "gradients" and len(result.old) != len(result.new) and first:
        second = second or result.new[:1]
    if not (first and second):
        return None
    regions = old.region(first) or first, new.region(second) or second
    is_computed = old.firsts(regions[0]) or new.firsts(regions[1])
    is_picked = old.arrays(regions[0]) and new.arrays(regions[1])
    if result.word == "output" and not (is_computed or is_picked):
        return None
    start = _first_of(new, old, regions[1], regions[0])
    return Parting(result, *regions, start, twin_of(new, old, start, regions[0]))


def _differing(side: Side, nodes: list[int], word: str) -> list[int]:
    found = []
    for number in nodes:
        numbers, near = side.nodes[number].numbers, side.near(number)
        is_unmatched = side.states[number] is not State.SOUND
        if numbers and near and word == "weights" and count_of(near[0][1]) == count_of(numbers):
            apart = typical_distance(numbers, near[0][1])
            is_unmatched = is_unmatched and apart > _LEAST[word]
        elif numbers:
            is_unmatched = is_unmatched and side.apart(number) > _LEAST.get(word, 0)
        if is_unmatched:
            found.append(number)
    return found


def _gradients(side: Side, result: Result, theirs: list[int]) -> list[int]:
    """Of a side that does not say which they are."""
    if not theirs or side.recording.results.get((result.step, "gradients")):
        return []
    nodes = enumerate(side.nodes)
    own = [n for n, node in nodes if node.role is Role.GRADIENT and node.stretch == result.step + 1]
    return [one for one in own if side.states[one] is not State.SOUND]


def _unmoved(side: Side, weights: list[int], theirs: list[int]) -> list[int]:
    """A weight that only one run updates is still matched, by the other's earlier one."""
    old = [n for n in weights if side.nodes[n].stretch == 0 and side.nodes[n].numbers]
    return old if theirs else []


def _first_of(side: Side, other: Side, region: list[int], theirs: list[int]) -> int:
    """Some are only the first steps of another way to compute a thing, such as a mask.

    The one that matters has a counterpart among the other run's, or else comes from the value that
    is furthest along.
    """
    firsts, others = side.firsts(region), other.firsts(theirs)
    if not firsts:
        return (side.arrays(region) or region)[-1]
    for number in firsts[:200]:
        if any(_is_counterpart(side, other, number, one) for one in others[:200]):
            return number
    depths: list[int] = []
    for number, node in enumerate(side.nodes[: firsts[-1] + 1]):
        is_work = node.role is Role.COMPUTED and side.states[number] is State.SOUND
        is_work = is_work and number not in side.updates
        depths.append(max((depths[one] for one in node.inputs), default=0) + is_work)
    stretch = side.nodes[firsts[0]].stretch
    soon = [one for one in firsts if side.nodes[one].stretch <= stretch + 1]
    return max(soon, key=lambda number: (depths[number], -number))


def _is_counterpart(side: Side, other: Side, number: int, twin: int) -> bool:
    node, their = side.nodes[number], other.nodes[twin]
    if node.role is their.role and node.role in (Role.GENERATOR, Role.RATE):
        return True
    if not (node.numbers and their.numbers and count_of(node.numbers) == count_of(their.numbers)):
        return False
    is_near = count_of(node.numbers) > 1 and distance(node.numbers, their.numbers) < 0.05
    return is_near or shares_input(side, other, number, twin)


def shares_input(side: Side, other: Side, number: int, twin: int) -> bool:
    theirs = set(sources_of(other, twin))
    return any(side.matches(one) & theirs for one in sources_of(side, number))


def sources_of(side: Side, number: int) -> Iterator[int]:
    """Its sound arrays and draws, past what only moves them."""
    waiting, seen = list(side.nodes[number].inputs), set[int]()
    while waiting and len(seen) < 100:
        if (one := waiting.pop(0)) not in seen:
            seen.add(one)
            if side.states[one] is State.IDLE:
                waiting += side.nodes[one].inputs
            elif side.states[one] is State.SOUND and not lone(side.nodes[one]):
                yield one


def twin_of(side: Side, other: Side, number: int, theirs: list[int]) -> int | None:
    firsts = other.firsts(theirs)
    if not firsts:
        return None

    def likeness(twin: int) -> tuple[bool, ...]:
        is_same_op = side.nodes[number].name == other.nodes[twin].name
        sharing = shares_input(side, other, number, twin)
        return _is_counterpart(side, other, number, twin), sharing, is_same_op

    best = max(firsts[:200], key=likeness)
    return best if any(likeness(best)) else _first_of(other, side, theirs, [])


def _is_amplified(side: Side, parting: Parting) -> bool:
    """Late in a run, some value lies within rounding of a kink or a threshold."""
    node = side.nodes[parting.first]
    if parting.result.word == "output" or not side.recording.digests:
        return False
    if node.role is Role.CARRIED:
        return True
    is_late = parting.result.step > 3 and side.inherited(parting.first) > 0
    is_kink = node.role is Role.GRADIENT and not node.settings.get("added")
    return is_late and (is_kink or node.name in _JUMPY) and side.apart(parting.first) < 0.1


def first_change(old: Recording, new: Recording, results: list[Result]) -> Parting | None:
    """For two runs of one script, whose values pair up by their places, and agree to the bit."""
    theirs = {key: number for number, key in enumerate(_keys(old.nodes))}
    twins = [theirs.get(key) for key in _keys(new.nodes)]

    def differs(number: int) -> bool:
        numbers, twin = new.nodes[number].numbers, twins[number]
        other = None if twin is None else old.nodes[twin].numbers
        return bool(
            numbers and (not other or distance(numbers, other, True) > GROWTH * other.epsilon)
        )

    for result in results:
        seen, waiting = set[int](), list(result.new)
        while waiting:
            node = new.nodes[number := waiting.pop()]
            if number not in seen and (node.numbers is None or differs(number)):
                seen.add(number)
                waiting += node.inputs
        if changed := sorted(filter(differs, seen)):
            return Parting(result, [], changed, changed[0], twins[changed[0]])
    return None


def _keys(nodes: list[Node]) -> Iterator[object]:
    counts: Counter[object] = Counter()
    for node in nodes:
        counts[key := (node.stack[:1], node.name, node.stretch)] += 1
        yield key, counts[key]
