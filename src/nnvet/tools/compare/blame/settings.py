"""Differences in a mode, an argument, a default or a constant."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from nnvet.analysis.wording import listed
from nnvet.tools.compare.blame.inquiry import Blame, Inquiry, formula_of
from nnvet.tools.compare.blame.origins import call_at, is_close, is_plain, numbers_in
from nnvet.tools.compare.fingerprints import lone
from nnvet.tools.compare.matching import Side
from nnvet.tools.compare.recording import Call, Role, Settings

Change = tuple[str, Any, Any]  # a setting's name, its new value and its old one

_FORWARDS = ("forward", "call", "__call__")
# Each library has its own word for these.
_SYNONYMS = {"epsilon": "eps", "learning_rate": "lr", "beta_1": "b1", "beta_2": "b2"}
# Arguments that say how an op is laid out or run, and that differ between equal forms of it.
_INCIDENTAL = {"inplace", "keepdim", "keepdims", "device", "dtype", "name", "foreach", "fused"}
_INCIDENTAL |= {"detached", "_stacklevel", "verbose", "non_blocking", "requires_grad", "added"}


def mode(case: Inquiry) -> Blame | None:
    """Dropout in eval mode makes no value, so the other run's first op is then a later one."""
    node, twin = case.node, case.twin
    if not twin or not (node.name == twin.name or "dropout" in (twin.name, node.name)):
        return None
    is_training = bool(node.settings.get("training"))
    if is_training == bool(twin.settings.get("training")):
        return None
    name, word = (node.name, "training") if is_training else (twin.name, "eval")
    is_missing = name != node.name and case.parting.result.step == 0
    if is_missing or (name != twin.name and case.parting.result.word != "output"):
        return None
    # A layer gets its mode from whoever calls the model.
    outside = (one for one in node.stack if one.function.rpartition(".")[2] not in _FORWARDS)
    cause = next(outside, None) if node.maker or not is_training else None
    return case.blame(f"`{name}` runs in {word} mode, and did not before", cause)


def built_otherwise(case: Inquiry) -> Blame | None:
    """An update may be a chain of parts, of which the first only takes another way."""
    pairs = [(case.builder, case.old_builder)]
    if case.parting.result.word == "weights":
        own = dict.fromkeys(case.new.nodes[one].maker for one in case.parting.new[:400])
        pairs += product(
            own, dict.fromkeys(case.old.nodes[n].maker for n in case.parting.old[:400])
        )
    for built, before in pairs:
        if built and built.stack and (changes := _changes_of(case, built, before)):
            cause = case.origins.of_setting(built.stack, *changes[0][:2], 0) or built.stack[0]
            return case.blame(changed(built.name, changes), cause)
    return None


def _changes_of(case: Inquiry, built: Call, before: Call | None) -> list[Change]:
    changes = changes_between(built.settings, before.settings) if before else []
    if before and changes and letters(built.name) == letters(before.name):
        return changes
    if was_built_alike(case, built):
        return []
    # What the other run writes out has no names, so then it is the values that are compared.
    known, used = _known(case), [value for _, _, value in _constants(case, case.new)]
    floats = ((name, one) for name, one in built.settings.items() if isinstance(one, float))
    unknown: list[Change] = [
        (k, v, None) for k, v in floats if _is_among(v, used) and _is_new(v, known)
    ]
    # Keras's momentum is the share of the old value, and PyTorch's that of the new.
    fractions = (one for one in changes if isinstance(one[1], float))
    return [one for one in fractions if one[2] is None or one[2] != round(1 - one[1], 9)] or unknown


def was_built_alike(case: Inquiry, call: Call) -> bool:
    calls = (one for one in case.old.recording.calls if one.name == call.name)
    return any(not changes_between(call.settings, one.settings) for one in calls)


def argument(case: Inquiry) -> Blame | None:
    node, twin = case.node, case.twin
    if not (twin and twin.stack and node.stack) or node.maker:
        return None
    name, changes = node.name, []
    if node.name == twin.name and node.role is not Role.STATEMENT:
        changes = changes_between(node.settings, twin.settings)
    call = call_at(case.new.recording, node.stack[0])
    before = call_at(case.old.recording, twin.stack[0])
    if call and before and call.name == before.name:
        name, changes = call.name, changes_between(call.settings, before.settings) or changes
    if not changes:
        return None
    cause = case.origins.of_setting(node.stack, *changes[0][:2], case.first)
    return case.blame(changed(name, changes), cause)


def constant(case: Inquiry) -> Blame | None:
    """A number in the formula that the old run's does not have, in any usual form."""
    known = _known(case)
    later = (case.old.nodes[one] for one in case.parting.old[:500])
    usual = {(node.name, value) for node in later for value in numbers_in(node)}
    for number, name, value in _constants(case, case.new):
        node = case.new.nodes[number]
        is_users = node.stack and not (node.maker or call_at(case.new.recording, node.stack[0]))
        is_past = number > case.first and (case.has_counterpart or (node.name, value) in usual)
        if is_users and not is_past and _is_new(value, known):
            cause = case.origins.of_setting(node.stack, name, value, number)
            owner = "this" if node.role is Role.STATEMENT else f"`{node.name}`"
            return case.blame(f"{owner} {_given(name, value)}, which is new", cause, node)
    return None


def _known(case: Inquiry) -> list[float]:
    found = [value for _, _, value in _constants(case, case.old)]
    return found + (numbers_in(case.old_builder) if case.old_builder else [])


def _constants(case: Inquiry, side: Side) -> Iterator[tuple[int, str, float]]:
    """In the formula that begins at the side's first op without a match, with their ops."""
    parting = case.parting
    start = (parting.first, parting.new) if side is case.new else (parting.twin, parting.old)
    for number in formula_of(side, *start):
        node = side.nodes[number]
        for name, value in node.settings.items() if node.role is not Role.MOVED else ():
            if type(value) is float or (type(value) is int and node.name in ("mul", "div", "add")):
                yield number, name, value
        for given in (side.nodes[one] for one in node.inputs if not side.is_data(one)):
            yield from ((number, "", value) for value in lone(given) if value % 1)


def _is_among(value: float, known: list[float]) -> bool:
    return any(is_close(value, one) or is_close(1 - value, one) for one in known)


def _is_new(value: float, known: list[float]) -> bool:
    forms = () if is_plain(value) else (value, 1 / value, value**2, value**-2)
    return bool(forms) and not any(_is_among(form, known) for form in forms)


def changes_between(new: Settings, old: Settings) -> list[Change]:
    """Fractions come first, since a count or a flag often changes with the form alone."""
    theirs = {_SYNONYMS.get(name, name): value for name, value in old.items()}
    theirs |= dict(zip(("b1", "b2"), old.get("betas", ()), strict=False))
    found = []
    for name, value in new.items():
        before = theirs.get(_SYNONYMS.get(name, name), value)
        is_same = value == before
        if isinstance(value, float) and isinstance(before, float):
            is_same = is_close(value, before) and value * before >= 0
        if not (is_same or name in _INCIDENTAL or (name.isdigit() and len(new) != len(old))):
            found.append((name, value, before))
    return sorted(found, key=lambda change: not isinstance(change[1], float))


def changed(owner: str, changes: list[Change]) -> str:
    ends = ("" if old is None else f" (was {_text(old)})" for _, _, old in changes)
    parts = (
        _given(name, new) + end for (name, new, _), end in zip(changes[:2], ends, strict=False)
    )
    return f"`{owner}` {listed(parts)}"


def _given(name: str, value: object) -> str:
    return f"has {name}={_text(value)}" if name.isidentifier() else f"is given {_text(value)}"


def _text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def letters(name: str) -> str:
    return "".join(filter(str.isalpha, name.lower()))
