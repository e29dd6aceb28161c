"""Finds the rules, and asks them about events."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from nnvet.model.events import Event
from nnvet.model.findings import Finding
from nnvet.model.record import Record

Answer = Finding | Iterable[Finding] | None
C = TypeVar("C", bound=Callable[[Any, Record], Answer])

# The families that read a record. Others are called directly by their commands.
WATCHING = ("shapes", "numerics", "training", "keras", "jax", "errors", "distributed")


class Grounds(IntEnum):
    """What a rule's answer rests on, the firmest first. It counts where an event is one fault."""

    FAULT = auto()  # it has seen the fault itself: a wrong dtype, a freed graph
    HISTORY = auto()  # how the values came about fits one known mistake
    LAYOUT = auto()  # the same elements would have fitted in another arrangement
    SIZE = auto()  # two sizes differ, and it knows where one of them was set
    SYMPTOM = auto()  # it can describe any fault of the kind


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    grounds: Grounds
    check: Callable[[Any, Record], Answer]


_rules: dict[type[Event], list[Rule]] = {}


def on(*events: type[Event], grounds: Grounds = Grounds.FAULT) -> Callable[[C], C]:
    """Register a rule."""

    def register(check: C) -> C:
        name = check.__module__.rpartition(".")[2].replace("_", "-")
        for event in events:
            rules = _rules.setdefault(event, [])
            rules.append(Rule(name, grounds, check))
            rules.sort(key=lambda rule: (-rule.grounds, rule.name), reverse=True)
        return check

    return register


@cache
def _load() -> dict[str, Exception]:
    """Import every rule; return the errors of those that could not be imported."""
    broken = {}
    for family in WATCHING:
        for module in pkgutil.iter_modules([str(Path(__file__).with_name(family))]):
            try:
                importlib.import_module(f"{__package__}.{family}.{module.name}")
            except Exception as error:
                broken[module.name.replace("_", "-")] = error
    return broken


def answers_to(event: Event, record: Record) -> Iterator[tuple[Grounds, list[Finding]]]:
    """Of each rule that has one, those on the firmest grounds first."""
    for name, error in _load().items():
        record.failed_inside(name, error)
    for rule in _rules.get(type(event), ()):
        findings = []
        with record.shield(rule.name):
            answer = rule.check(event, record)
            findings = [answer] if isinstance(answer, Finding) else list(answer or ())
        if findings:
            yield rule.grounds, findings


def findings_for(event: Event, record: Record) -> Iterator[Finding]:
    """For a crash, `rules.crashes` weighs the answers."""
    for _, findings in answers_to(event, record):
        yield from findings
        if event.exclusive:
            return
