"""When a run in progress is reviewed."""

import math
from time import monotonic

FIRST_STEPS = 4  # the fewest in which a rule of the loop can be sure
LONGEST_WAIT_S = 60.0  # so that slow steps do not keep a finding back


class ReviewSchedule:
    """Due when the steps have doubled, so that a week of them costs little, and by the clock."""

    def __init__(self) -> None:
        self._next = FIRST_STEPS
        self._deadline = math.inf

    def is_due(self, steps: int) -> bool:
        if steps >= self._next:
            self._next = 2 * steps
        elif monotonic() < self._deadline:
            return False
        self._deadline = monotonic() + LONGEST_WAIT_S
        return True
