"""Weighs the edits that end a fault against each other. It runs nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from nnvet.model.changes import EditSource
from nnvet.model.location import Span
from nnvet.tools.fix.behaviour import (
    BATCH,
    FINITE,
    FRACTION,
    HEEDED,
    INDEPENDENT,
    LENGTH,
    PER_SAMPLE,
    Behaviour,
    reads_the_same,
)

# Costs are as in `slips`. An edit that costs this much more than another is no rival to it. A
# narrower margin repairs a few more planted mistakes, but gives over 3 in 100 a wrong edit.
MARGIN = 1.2
# What costs more is as likely to hide a fault as to mend it, and is shown but never applied.
MOST_APPLIED = 4.5
MOST_TRIED = 6.5
# A correct model may have a fixed batch, or mix its rows, as a graph's does. But it is rare enough
# that only a likely edit is applied to such a one.
_MOST_UNSOUND = 3.5
# How much further to look if the best edit fails a check, for one that passes it.
_DOUBT = 1.0
_EQUAL = 0.5  # a smaller difference of costs is chance
_FAULTS = {
    FINITE: "gave a NaN",
    BATCH: "failed with another batch size",
    HEEDED: "ignored an input",
    LENGTH: "failed with another length",
    PER_SAMPLE: "gave no result for each sample",
    INDEPENDENT: "mixed the samples of a batch",
}


@dataclass(frozen=True)
class Candidate:
    edits: tuple[EditSource, ...]
    place: Span  # the line that is at fault, if these edits are right
    cost: float
    why: str


@dataclass
class Survivor:
    """An edit after which the fault did not come."""

    candidate: Candidate
    behaviour: Behaviour
    objection: str = ""  # from a watched run

    @property
    def cost(self) -> float:
        return self.candidate.cost

    @property
    def failings(self) -> list[str]:
        """The checks that every model should pass, and that it failed in each variant."""
        holds = self.behaviour.holds
        failed = {name for name, _ in holds} - {name for (name, _), ok in holds.items() if ok}
        return [_FAULTS[name] for name in (FINITE, BATCH, INDEPENDENT) if name in failed]


@dataclass
class Tally:
    """How a search stands."""

    printed: str = ""  # before the crash
    survivors: list[Survivor] = field(default_factory=list)
    waiting: list[Candidate] = field(default_factory=list)  # for a trial of their own
    tried: int = 0
    lines: set[tuple[str, int]] = field(default_factory=set)
    reached: float = math.inf  # each edit that costs less has been tried, or is waiting
    is_cut_short: bool = False
    is_blind: bool = False  # to the line that fails
    noise: set[int] = field(default_factory=set)  # printed lines that differ from run to run

    def note(self, candidate: Candidate) -> None:
        self.tried += 1
        self.lines.add((candidate.place.file, candidate.place.line))

    def objection_to(self, survivor: Survivor) -> str:
        return next(self._objections(survivor), "")

    def _objections(self, survivor: Survivor) -> Iterator[str]:
        own = survivor.behaviour
        if flaw := survivor.objection or self._flaw_of(survivor):
            yield flaw
        sound = [one for one in self.survivors if not self._flaw_of(one)]
        for check in (check for check, holds in own.holds.items() if not holds):
            # Many a correct model has a fixed length, so that only decides between equals.
            most = survivor.cost + _EQUAL if check[0] == LENGTH else math.inf
            if any(one.behaviour.holds.get(check) for one in sound if one.cost <= most):
                yield _FAULTS[check[0]]
        others = (one.behaviour for one in sound)
        if any(other.unused is not None and other.unused < (own.unused or 0) for other in others):
            yield "left parameters unused"

    def _flaw_of(self, survivor: Survivor) -> str:
        behaviour = survivor.behaviour
        # A batch of one, or one as large as the length, hides a wrong axis.
        is_size = all(edit.text.isdigit() for edit in survivor.candidate.edits)
        if is_size and behaviour.resizes_data:
            return "only by resizing the data"
        if behaviour.skips_code:
            return "only by keeping code from running"
        pairs = zip(self.printed.splitlines(), behaviour.printed.splitlines(), strict=False)
        # Shapes and counts that a script prints about its model are meant to change.
        results = (p for n, p in enumerate(pairs) if n not in self.noise and FRACTION.search(p[0]))
        is_kept = all(reads_the_same(*pair) for pair in results)
        return "" if is_kept else "changed results from before the crash"

    @property
    def standing(self) -> list[Survivor]:
        """Those that nothing speaks against, likeliest first."""
        sound = (one for one in self.survivors if not self.objection_to(one))
        return sorted(sound, key=lambda one: one.cost)

    @property
    def bound(self) -> float:
        """No edit that costs more could change the verdict."""
        best = next(iter(self.standing), None)
        if best is None:
            return MOST_TRIED
        passed = {name for (name, _), holds in best.behaviour.holds.items() if holds}
        failed = {name for name, _ in best.behaviour.holds} - passed
        is_doubtful = bool(failed - {LENGTH, HEEDED} or best.behaviour.unused)
        return min(best.cost + MARGIN + _DOUBT * is_doubtful, MOST_TRIED)

    @property
    def contenders(self) -> list[Survivor]:
        """The likeliest edit, and the likeliest rival for each other result."""
        standing, kept = self.standing, list[Survivor]()
        for one in standing:
            is_new = not any(one.behaviour.gives_the_same(k.behaviour, self.noise) for k in kept)
            if is_new and one.cost < standing[0].cost + MARGIN:
                kept.append(one)
        return kept

    @property
    def doubt(self) -> str:
        """Why no edit may be applied, if one stands at all."""
        best, *rivals = self.contenders
        if rivals:
            return "they give different results, and nothing that was checked tells them apart"
        if best.cost > MOST_APPLIED:
            return "nothing in the code around it suggests that it is what was meant"
        if best.failings and best.cost > _MOST_UNSOUND:
            return f"the model then {best.failings[0]}"
        if min([self.reached, *(one.cost for one in self.waiting)]) < best.cost + MARGIN:
            return "the search ended before all edits that are as likely had been tried"
        return ""
