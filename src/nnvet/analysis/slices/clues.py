"""What speaks for or against a line, and how much.

A weight is a log-odds. They were fitted together, by logistic regression over the lines of each
slice, to faults planted in real model code and to tests/programs, and rounded. `CUTS`, `DIFFERS`
and `CHANGED` are set by judgement, since those faults seldom show them. A clue that
weighs nothing supplies words, or says whose arguments are worth following.
"""

from enum import Enum


class Clue(Enum):
    def __init__(self, weight: float, meaning: str) -> None:
        self.weight = weight

    # Where the line lies.
    PASSES = -1.4, "is in the slice, and not only on the stack of the error"
    FAILS = 1.0, "raises the error"
    CALLS = -0.7, "calls the code that does"
    CALLED_NEAR = 0.9, "calls the code that shaped an operand"
    NAMED = 0.5, "sets a variable that the failing line reads"
    NEAR = 0.0, "has few changes and checks between it and the error"
    UNCHECKED = 0.2, "has few ops after it that would have refused another shape"
    UNCONFIRMED = 1.1, "carries a refused size that has agreed with no other since"
    BOTH_SIDES = -2.3, "leads to both operands, so that a change would move both"
    IN_FINISHED = -0.8, "lies in a block that returned the shape that it was given"

    # The line that fails.
    RAISES = 1.5, "fails in Python's own code"
    TOLD = 1.3, "tells its op an axis or a shape"
    IN_LIBRARY = -1.0, "only calls a library, which fails"
    BOTH_USUAL = 2.2, "is given two shapes that other lines make too"

    # What its ops do.
    CREATES = 0.0, "makes an array from none"
    SHAPES = 1.0, "gives another shape"
    RESIZES = 1.2, "changes a refused size"
    CUTS = 0.5, "slices an axis that had the size which is needed"
    SETS = 0.0, "is where a refused size starts"
    REGROUPS = 2.0, "reshapes across axes"
    BATCH = 1.7, "takes the batch off the first axis"
    STRANGE = 0.8, "gives a size that no layer, setting or input has"
    ORDER = 0.5, "gives axes that would fit in another order"
    DIFFERS = 1.5, "gave another shape for the same inputs when the failing op worked"

    # What it builds.
    BUILDS = 0.5, "builds a weight that a refused size comes from"
    TAKES = 0.8, "builds the layer that refuses"
    TAKES_ODD = 0.3, "builds a layer that refuses a shape which only one line makes"
    OUTVOTED = 1.5, "builds for a size that fewer layers have than the other"
    SQUARE = 0.4, "builds a layer that takes and gives the same refused size"
    AWAITED = 0.9, "builds for a size that the layers yet to run do not take"

    # Plain values.
    PLAIN = -1.5, "runs no op"
    FEEDS = 1.2, "gives a value to a line that matters"
    FEEDS_AT_ONCE = 2.4, "does so with few lines in between"
    FEEDS_BOTH = -1.3, "does so for both operands"
    FEEDS_ODD = 0.3, "does so for a line that goes wrong"
    FEEDS_SEVERAL = 0.9, "does so for several such lines"
    SHARED = -0.4, "is one of those lines"
    MEASURES = 1.9, "reads a shape"
    ARITHMETIC = 0.6, "computes a size"
    RENAMES = 1.3, "only picks a variable"
    IDLE = -2.0, "lies in an arm of an `if` in which nothing was seen to run"

    # How it is written.
    ODD_ONE = 1.8, "differs from two siblings that agree"
    NEAR_TWIN = 1.0, "is like another line, but does something else"
    TWIN = -1.2, "does what another line does"
    UNREAD = 2.3, "follows a variable that nothing reads"
    CHANGED = 4.0, "has changed since the last commit"

    # What the rules say, by their grounds.
    RULE_HISTORY = 0.7, "is named for the history of its values"
    RULE_LAYOUT = 0.5, "is named for the layout that it gives"
    RULE_SIZE = 0.3, "is named for a size that it sets"
    RULE_SYMPTOM = 0.1, "is named by the last resort"
    RULE_OUTRANKED = 0.3, "is named, though another rule has firmer grounds"
    SHORT = 4.6, "is named in a short slice"
