"""How closely to watch: in detail while something is new, and never beyond a share of the time."""

import time
from collections.abc import Hashable

FIRST_PASSES = 3  # forward and backward passes that are traced in detail
FIRST_VISITS = 2  # likewise, calls of one model from one place in one mode
MOST_SHAPES = 3  # further input shapes of such a call that are traced in detail
MOST_PLACES = 10_000

# Watching may cost this share of the run's time, beyond a reserve that covers short runs whole.
SHARE_OF_TIME = 0.08
RESERVE_S = 4.0
ADVANCE_S = 0.1
COST_OF_OP_S = 20e-6
OPS_PER_CHECK = 256


class Novelty:
    def __init__(self) -> None:
        self._passes = 0
        self._visits: dict[Hashable, int] = {}
        self._shapes: dict[Hashable, set[Hashable]] = {}

    def next_pass(self) -> bool:
        """Count a backward pass, and say whether the next deserves detail."""
        self._passes += 1
        passes = self._passes
        # Ever rarer spot checks: passes 16, 64, 256 and so on.
        is_power_of_four = passes & (passes - 1) == 0 and passes.bit_length() % 2 == 1
        return passes < FIRST_PASSES or (passes >= 16 and is_power_of_four)

    def is_new(self, place: Hashable, shapes: Hashable = None) -> bool:
        visits = self._visits.get(place, 0)
        if visits < FIRST_VISITS:
            if len(self._visits) >= MOST_PLACES:
                return False
            self._visits[place] = visits + 1
            self._shapes.setdefault(place, set()).add(shapes)
            return True
        known = self._shapes[place]
        if shapes in known or len(known) > MOST_SHAPES:
            return False
        known.add(shapes)
        return True


class TimeBudget:
    """A bucket of seconds that ops drain and time refills."""

    def __init__(self) -> None:
        self.ops = 0
        self._seconds = RESERVE_S
        self._checked = time.perf_counter()
        self._exhausted = False

    def advance(self) -> None:
        """Lend enough for a few thousand ops."""
        self._seconds, self._exhausted = max(self._seconds, ADVANCE_S), False

    def exhausted(self) -> bool:
        now = time.perf_counter()
        earned = (now - self._checked) * SHARE_OF_TIME - self.ops * COST_OF_OP_S
        self._seconds = min(RESERVE_S, self._seconds + earned)
        self._checked, self.ops = now, 0
        # Start again only with enough in hand for whole steps.
        self._exhausted = self._seconds < (RESERVE_S / 20 if self._exhausted else 0)
        return self._exhausted
