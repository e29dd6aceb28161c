"""Differences in the parts of a step: draws, the rate, the loss, the gradients and the update."""

from dataclasses import replace

from nnvet.tools.compare.blame.inquiry import Blame, Inquiry
from nnvet.tools.compare.blame.settings import built_otherwise, was_built_alike
from nnvet.tools.compare.fingerprints import is_varied, lone
from nnvet.tools.compare.graph import UNSEEDED
from nnvet.tools.compare.matching import Side, State
from nnvet.tools.compare.recording import Role


def generator(case: Inquiry) -> Blame | None:
    node = case.node
    if node.role is not Role.GENERATOR:
        return None
    words = "the random draws part here: by another seed, order or count"
    if UNSEEDED in (node.name, *(case.new.nodes[one].name for one in node.inputs)):
        words = "the generator has another seed here, or none yet"
    stack = (case.builder or node).stack
    return case.blame(words, case.origins.of_formula(stack) if stack else None)


def repeated_draw(case: Inquiry) -> Blame | None:
    """It has a match, but only in an earlier step of the old run, which has since drawn anew."""
    old, new = case.old, case.new
    has_drawn = any(_is_drawn(old, one) for one in old.firsts(case.parting.old))
    if not has_drawn or _is_drawn(new, case.first):
        return None
    for number in _behind(new, [case.first], case.node.stretch - 1):
        stretches = [old.nodes[one].stretch for one in new.matches(number)]
        if _is_drawn(new, number) and stretches and max(stretches) < new.nodes[number].stretch:
            words = "this draws what it drew in an earlier step, and the old run does not"
            return case.blame(words, None, new.nodes[number])
    return None


def _is_drawn(side: Side, number: int) -> bool:
    node = side.nodes[number]
    is_key = node.numbers and not node.numbers.epsilon and node.numbers.shape[-1:] == (2,)
    return bool(is_key) or any(side.nodes[n].role is Role.GENERATOR for n in (number, *node.inputs))


def rate(case: Inquiry) -> Blame | None:
    node, twin, origins = case.node, case.twin, case.origins
    if node.role is not Role.RATE:
        return None
    (value,), step = lone(node), node.stretch - 1
    words = f"the rate differs from step {step:,}: it is {value:.6g}"
    words += f", and was {lone(twin)[0]:.6g}" if twin and twin.role is Role.RATE else ""
    if any(
        case.new.nodes[one].stretch >= step for one in node.inputs
    ):  # the script has just set it
        return case.blame(words, origins.of_setting((), "lr", value, case.first))
    # A library's scheduler may have called a function of the script's.
    called = (one for one in case.new.nodes[: case.first] if node.stack[0] in one.stack[1:])
    factors = [n for one in called if one.role is Role.STATEMENT for n in lone(one)]
    if factors and (formula := origins.computed(factors[-1], case.first)):
        return case.blame(words, origins.of_formula(formula.stack))
    if found := built_otherwise(case):
        return replace(found, words=f"{words}; {found.words}")
    if node.maker and "lr" in node.maker.settings:  # an optimizer, with no scheduler
        return case.blame(words, origins.of_setting(node.maker.stack, "lr", value, 0))
    is_misplaced = not node.maker or was_built_alike(case, node.maker)
    return case.blame(
        words, None if is_misplaced else origins.of_formula((node.maker or node).stack)
    )


def unmoved_weight(case: Inquiry) -> Blame | None:
    new, result = case.new, case.parting.result
    if result.word != "weights" or not result.step or new.states[case.first] is not State.SOUND:
        return None
    has_gradient = any(case.first in one.inputs for one in new.nodes if one.role is Role.GRADIENT)
    optimizers = (one.maker.stack[0] for one in new.nodes if one.role is Role.RATE and one.maker)
    words = "a weight that the old run updates stays as it is"
    return case.blame(words, next(optimizers, None) if has_gradient else None)


def lost_term(case: Inquiry) -> Blame | None:
    """The new loss is a value that the old run has too, on the way to its own."""
    old, new = case.old, case.new
    theirs, own = (_loss_of(case, side) for side in (old, new))
    if not (own and theirs) or case.parting.result.word == "output":
        return None
    if new.states[own[0]] is not State.SOUND or old.states[theirs[0]] is State.SOUND:
        return None
    node = new.nodes[own[0]]
    words = "the old run has this value too, but goes on from it to another loss"
    place = node.maker.stack[0] if node.maker and not was_built_alike(case, node.maker) else None
    before = min((len(old.nodes[one].bound) for one in new.matches(own[0])), default=0)
    place = next(iter(node.bound[before:]), place) if before else place
    return replace(case.blame(words, place, node), twin=old.nodes[theirs[0]])


def _loss_of(case: Inquiry, side: Side) -> list[int]:
    result = case.parting.result
    return side.recording.results.get((result.step - (result.word == "weights"), "loss"), [])


def gradient(case: Inquiry) -> Blame | None:
    """The forward passes agree."""
    old, new, parting = case.old, case.new, case.parting
    is_idle = new.states[case.first] is not State.FIRST and parting.result.word != "output"
    if not (is_idle or Role.GRADIENT in (case.node.role, case.twin and case.twin.role)):
        return None
    before, now = (
        any(side.nodes[one].settings.get("added") for one in region)
        for side, region in ((old, parting.old), (new, parting.new))
    )
    if before != now and case.node.name == "backward":
        return case.blame(f"an earlier step's gradients are {'no longer ' * before}added to these")
    found = _other_cut(case) or _untied_weight(case)
    if found or case.node.role is not Role.GRADIENT:
        return found
    return case.blame("the gradients differ, though the forward passes agree")


def _other_cut(case: Inquiry) -> Blame | None:
    old, new = case.old, case.new
    theirs, own = _cuts(old, _loss_of(case, old)), _cuts(new, _loss_of(case, new))
    for number in own:
        if new.matches(number).isdisjoint(theirs):
            words = "the gradient is stopped here, and was not before"
            return case.blame(words, None, new.nodes[number])
    for number in reversed(theirs):
        if (equal := old.matches(number)) and equal.isdisjoint(own):
            is_op = old.nodes[number].name == "detach"  # and not a block that takes no gradients
            place = case.in_place_of(number, min(equal)) if is_op else None
            words = "the gradient is no longer stopped at this value"
            return replace(case.blame(words, place, new.nodes[min(equal)]), twin=old.nodes[number])
    return None


def _cuts(side: Side, loss: list[int]) -> list[int]:
    nodes = _behind(side, loss, max((side.nodes[one].stretch for one in loss), default=0))
    return [number for number in nodes if side.nodes[number].settings.get("detached")]


def _untied_weight(case: Inquiry) -> Blame | None:
    new = case.new
    weights = sorted(new.recording.results.get((case.parting.result.step, "weights"), []))
    for place, number in enumerate(weights):
        numbers = new.nodes[number].numbers
        is_copy = any(new.matches(one) & new.matches(number) for one in weights[:place])
        if numbers and is_varied(numbers) and is_copy and new.is_moved(number):
            words = "this weight is a copy of another, and was the same one before"
            return case.blame(words, None, new.nodes[number])
    return None


def _behind(side: Side, starts: list[int], stretch: int) -> list[int]:
    """All that they are made from since `stretch` began, short of the last update, in order."""
    found, waiting = set(), list(starts)
    while waiting:
        if (number := waiting.pop()) not in found and side.nodes[number].stretch >= stretch:
            found.add(number)
            waiting += (one for one in side.nodes[number].inputs if one not in side.updates)
    return sorted(found)
