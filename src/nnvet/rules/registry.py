"""Finds the rules, and asks them about events."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from nnvet.model.events import Event
from nnvet.model.findings import Finding
from nnvet.model.record import Record

Answer = Finding | Iterable[Finding] | None
C = TypeVar("C", bound=Callable[[Any, Record], Answer])

# The families that read a record. Others are called directly by their commands.
WATCHING = ("shapes", "numerics", "training", "keras", "jax", "errors")


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    priority: int
    check: Callable[[Any, Record], Answer]


_rules: dict[type[Event], list[Rule]] = {}


def on(*events: type[Event], priority: int = 0) -> Callable[[C], C]:
    """Register a rule. Of those that explain an exclusive event, the highest priority wins."""

    def register(check: C) -> C:
        name = check.__module__.rpartition(".")[2].replace("_", "-")
        for event in events:
            rules = _rules.setdefault(event, [])
            rules.append(Rule(name, priority, check))
            rules.sort(key=lambda rule: (-rule.priority, rule.name))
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


def findings_for(event: Event, record: Record) -> Iterator[Finding]:
    for name, error in _load().items():
        record.failed_inside(name, error)
    for rule in _rules.get(type(event), ()):
        try:
            answer = rule.check(event, record)
            findings = [answer] if isinstance(answer, Finding) else list(answer or ())
        except Exception as error:
            record.failed_inside(rule.name, error)
            continue
        yield from findings
        if findings and event.exclusive:
            return
