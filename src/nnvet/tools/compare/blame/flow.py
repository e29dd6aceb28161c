"""Differences in which values go where: other elements, another order, an op more or less."""

from dataclasses import replace
from functools import partial
from itertools import islice

from nnvet.tools.compare.blame.inquiry import Blame, Inquiry, formula_of, is_same_op, moves_behind
from nnvet.tools.compare.blame.origins import call_at
from nnvet.tools.compare.blame.settings import changed, changes_between, letters, was_built_alike
from nnvet.tools.compare.fingerprints import axes_of, count_of, distance, is_transposed, lone
from nnvet.tools.compare.matching import State
from nnvet.tools.compare.parting import sources_of
from nnvet.tools.compare.recording import Node, Role


def carried(case: Inquiry) -> Blame | None:
    words = "a value differs that was made in steps that were not traced"
    return replace(case.blame(words), cause=None) if case.node.role is Role.CARRIED else None


def total(case: Inquiry) -> Blame | None:
    """A figure that is gathered batch by batch has no match until its last statement."""
    new, region = case.new, case.parting.new
    firsts = [new.nodes[one] for one in new.firsts(region)]
    is_looped = sum(one.stack == case.node.stack for one in firsts) > 1
    if case.parting.result.word != "output" or not (is_looped and all(map(lone, firsts))):
        return None
    sums = (new.nodes[one] for one in reversed(region) if new.states[one] is State.TAINTED)
    node = next((one for one in sums if lone(one) and case.origins.computes(one)), None)
    return case.blame("its parts add up in another way than before", None, node) if node else None


def swap(case: Inquiry) -> Blame | None:
    """Two parts of one array have each gone to an op that the old run does not apply to them."""
    nodes = case.new.nodes
    firsts = (nodes[one] for one in case.new.firsts(case.parting.new))
    takers = [(one.name, nodes[one.inputs[0]]) for one in firsts if len(one.inputs) == 1]
    for part in (nodes[one] for one in case.node.inputs if nodes[one].name == "split"):
        pairs = [
            pair for pair in takers if (pair[1].name, pair[1].inputs) == ("split", part.inputs)
        ]
        if [len(set(column)) for column in zip(*pairs, strict=True)] == [2, 2]:
            return case.blame("two of these parts have changed places", None, part)
    return None


def _inputs(case: Inquiry) -> list[int]:
    is_idle = case.new.states[case.first] is not State.FIRST
    return case.new.arrays([case.first] if is_idle else case.node.inputs)


def rearranged_input(case: Inquiry) -> Blame | None:
    for number in filter(partial(_is_misarranged, case), _inputs(case)):
        words = "this has the same elements as before, in another arrangement"
        return case.blame(words, None, case.new.nodes[_disarranger(case, number)])
    return None


def moved_input(case: Inquiry) -> Blame | None:
    """An op that is as it was has been given other elements."""
    new = case.new
    for number in _inputs(case):
        if (chain := moves_behind(new, number)) and (
            number == case.first or _is_replaced(case, number)
        ):
            lost = [new.nodes[one] for one in chain if new.states[one] is State.IDLE]
            batches = [one for one in lost if one.name == "stack"]  # as a loader makes them
            is_loaded = batches and case.origins.builder_of(batches[-1])
            return _other_rows(
                case, (batches[-1:] if is_loaded else lost or [new.nodes[number]])[0]
            )
    return None


def _other_rows(case: Inquiry, start: Node) -> Blame:
    is_batch = start.name == "stack" or not start.inputs
    built = case.origins.builder_of(start) if start.maker or is_batch else None
    words = f"{'the batch' if built else 'this'} holds other rows or elements than before"
    before = next(
        (one for one in case.old.recording.calls if built and one.name == built.name), None
    )
    if built and before and (changes := changes_between(built.settings, before.settings)):
        words += f": {changed(built.name, changes)}"
    stack = (built or start).stack
    return case.blame(words, case.origins.of_formula(stack) if stack else None, start)


def _is_misarranged(case: Inquiry, number: int) -> bool:
    """Best against what the old run's differing ops take, which is sure to be in its last form."""
    new, numbers = case.new, case.new.nodes[number].numbers
    assert numbers
    taken = {one for op in case.parting.old[:20] for one in case.old.nodes[op].inputs}
    equals, tolerance = list(new.equals(number)), new.tolerance(number)
    alike = [one for one, _ in equals if sorted(axes_of(one)) == sorted(axes_of(numbers))]
    alike = [one for one, nodes in equals if taken.intersection(nodes)] or alike
    return bool(alike) and not any(is_transposed(numbers, one, tolerance) for one in alike)


def _disarranger(case: Inquiry, number: int) -> int:
    """An elementwise op hands a wrong order on, and may have no match of its own."""
    new, found, waiting = case.new, number, [number]
    for node in (new.nodes[one] for one in islice(waiting, 50)):
        for given in node.inputs:
            numbers = new.nodes[given].numbers
            if numbers and node.numbers and count_of(numbers) == count_of(node.numbers):
                found = min(found, given) if _is_misarranged(case, given) else found
                waiting += [given] if found == given or not new.matches(given) else []
    return found


def _is_replaced(case: Inquiry, number: int) -> bool:
    """Whether the old run's op has other sound elements in the place of this input."""
    old, new, node, twin = case.old, case.new, case.node, case.twin
    numbers, own = new.nodes[number].numbers, new.arrays(node.inputs)
    if not (twin and numbers):
        return False
    theirs = {n: one for n in old.arrays(twin.inputs) if (one := old.nodes[n].numbers)}
    is_lost = new.states[number] is State.IDLE
    if node.name == twin.name and len(own) == len(theirs) and node.role is not Role.STATEMENT:
        apart = min(distance(numbers, one, one.shape == numbers.shape) for one in theirs.values())
        is_picked = is_lost or old.is_moved([*theirs][own.index(number)])
        return apart > new.tolerance(number) and is_picked
    lost = (one for n, one in theirs.items() if old.states[n] is State.IDLE)
    return is_lost and any(len(axes_of(one)) == len(axes_of(numbers)) for one in lost)


def missing_op(case: Inquiry) -> Blame | None:
    """The old run comes to the same op, but only after it has done something else first."""
    old, new, node, twin, parting = case.old, case.new, case.node, case.twin, case.parting
    if not twin or node.role is Role.STATEMENT:
        return None
    later = [old.nodes[one] for one in formula_of(old, parting.twin, parting.old)[1:]]
    if case.has_counterpart:  # then a later op must take what this one takes besides
        rest = (
            new.matches(n) for n in sources_of(new, case.first) if not new.matches(n) & case.taken
        )
        later = [one for equal in rest for one in later if equal.intersection(one.inputs)]
    following = (new.nodes[one] for one in formula_of(new, parting.first, parting.new)[1:3])
    is_last = new.states[case.first] is State.IDLE  # the value goes straight to the output
    if not (is_last or any(is_same_op(node, one) for one in later)):
        return None
    value = next((n for n in sources_of(new, case.first) if new.matches(n) & case.taken), None)
    if value is None or any(is_same_op(twin, one) for one in following):
        return None
    called = call_at(old.recording, twin.stack[0]) if twin.stack and not twin.maker else None
    for call in new.recording.calls if new.nodes[value].role is Role.GRADIENT else ():
        if called and call.name == called.name:
            return case.blame(f"`{call.name}` no longer acts on these gradients", call.stack[0])
    words = f"the old run applies `{(called or twin).name}` to this value first"
    return case.blame(words, case.in_place_of(parting.twin or 0, value, node))


def other_op(case: Inquiry) -> Blame:
    new, node, twin, built, origins = case.new, case.node, case.twin, case.builder, case.origins
    called = built or (call_at(new.recording, node.stack[0]) if node.stack else None)
    is_pythons = node.role is Role.STATEMENT
    name = "this" if is_pythons and not called else f"`{(called or node).name}`"
    words = f"{name} gives another value from the same inputs"
    if twin and twin.role is not Role.STATEMENT:
        former = (case.old_builder or twin).name
        words = (
            words
            if letters(former) in letters(name)
            else f"{name} gives another value than `{former}` did"
        )
    if called and (defaults := origins.defaults_of(called)):
        words += f"; by default it has {defaults}"
    is_fed_alike = all(new.matches(one) & case.taken for one in sources_of(new, case.first))
    if built and twin and not (twin.stretch or case.taken):
        return case.blame(f"the weights of {name} do not begin as they did", built.stack[0])
    if twin and is_same_op(node, twin) and not is_fed_alike:
        return case.blame(f"{name} is given other inputs than before")
    # A layer that the script calls itself may be as it was, and be called in the wrong place.
    if built and not (origins.is_called_itself(node) and was_built_alike(case, built)):
        return case.blame(words, origins.of_formula(built.stack))
    # Code that has agreed when it was called from elsewhere is called in a wrong way here.
    for number, one in enumerate(new.nodes[: case.first]):
        is_same_code = (one.name, one.stack[:1]) == (node.name, node.stack[:1])
        if is_same_code and one.stack[1:2] != node.stack[1:2] and new.matches(number):
            return case.blame(words, next(iter(node.stack[1:]), None))
    return case.blame(words, origins.of_formula(node.stack) if is_pythons and node.stack else None)
