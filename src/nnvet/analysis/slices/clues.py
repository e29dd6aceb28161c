"""What speaks for or against a line, and how much.

A weight is a log-odds. They were fitted together, by logistic regression over the lines of each
slice, to faults planted in real model code and to tests/programs, and rounded. `DIFFERS` and
`CHANGED` are set by judgement, since those faults seldom show them. A clue that weighs little
supplies words, or says whose arguments are worth following.
"""

from enum import Enum


class Clue(Enum):
    def __init__(self, weight: float, meaning: str) -> None:
        self.weight = weight

    # Where the line lies.
    PASSES = -1.5, "is in the slice, and not only on the stack of the error"
    FAILS = 1.1, "raises the error"
    CALLS = -1.2, "calls the code that does"
    CALLED_NEAR = 0.6, "calls the code that shaped an operand"
    NAMED = 1.0, "sets a variable that the failing line reads"
    NEAR = 0.0, "has few changes and checks between it and the error"
    UNCONFIRMED = 1.2, "carries a refused size that has agreed with no other since"
    BOTH_SIDES = -2.1, "leads to both operands, so that a change would move both"
    IN_FINISHED = -1.0, "lies in a block that returned the shape that it was given"

    # The line that fails.
    RAISES = 1.8, "fails in Python's own code"
    BOTH_USUAL = 2.1, "is given two shapes that other lines make too"
    HAS_WORKED = -1.5, "has worked before"
    OWN_SETTING = 3.4, "would fit along another axis"
    OWN_ORDER = 1.2, "would fit with an operand's axes in another order"

    # What its ops do.
    CREATES = 0.0, "makes an array from none"
    SHAPES = 0.1, "gives another shape"
    PARTS = 0.6, "changes an axis that had the size which is needed"
    CUTS = 1.6, "slices such an axis of a weight's"
    SETS = 0.0, "is where a refused size starts"
    REGROUPS = 2.1, "reshapes across axes"
    BATCH = 1.2, "takes the batch off the first axis"
    STRANGE = 1.0, "gives a size that no layer, setting or input has"
    NO_EFFECT = 2.0, "transposes, and moves no axis"
    OUTER = 1.7, "stretches two operands of unequal rank"
    DIFFERS = 2.5, "gave another shape when the failing op worked"

    # Another shape here would carry through to the failing op, and fit.
    MENDS = 1.6, "has such a shape"
    SETTING = 3.8, "gets it along another axis, or with its sizes in another order"
    SIZE = 0.0, "gets it with another size"
    ORDER = -0.2, "gets it with one transposition more"
    UNIT = -0.6, "gets it with an axis of 1 more, or less"
    EVENS_RANKS = 1.7, "and the operands then have one rank"
    LIKE_OTHER_PART = 1.2, "and another part of the same array has that shape"
    MEASURES_TOO = 2.4, "and reads the size of an axis on the same line"

    # What it builds.
    BUILDS = 0.5, "builds a weight that a refused size comes from"
    TAKES = 0.3, "builds the layer that refuses"
    OUTVOTED = 1.4, "builds for a size that fewer layers have than the other"
    ONLY_USE = -1.1, "is alone with its size, and meets a layer that takes what it gives"
    ALSO_RIGHT = -1.4, "builds other sizes for other callers"

    # Plain values.
    PLAIN = -1.5, "runs no op"
    FEEDS = 1.9, "gives a value to a line that matters"
    FEEDS_AT_ONCE = 1.5, "does so with few lines in between"
    FEEDS_BOTH = -1.3, "does so for both operands"
    FEEDS_FAILURE = 1.2, "does so for the line that fails"
    FEEDS_ODD = 0.6, "does so for a line that goes wrong"
    FEEDS_SIZE = 0.5, "does so for a line that another size would mend"
    FEEDS_ORDER = 2.3, "does so for a reshape that another order would mend"
    SHARED = -1.6, "goes wrong as others do that use the same value"
    MEASURES = 0.6, "reads a shape"
    PICKS_AXIS = 1.7, "picks axes of it by number"
    WRITES_SHAPE = 0.7, "writes the shape for a reshape that goes wrong"
    RENAMES = 1.5, "only picks a variable"
    IDLE = -1.7, "lies in an arm of an `if` in which nothing was seen to run"

    # How it is written.
    ODD_ONE = 1.4, "differs from two siblings that agree"
    NEAR_TWIN = 0.6, "is like another line, but does something else"
    TWIN = -1.7, "does what another line does"
    COPIED = -1.8, "stands word for word in another function"
    MISCOPIED = 1.9, "nearly does"
    REPEATS = 1.8, "has one variable twice"
    OUT_OF_ORDER = 2.2, "has two variables in an order that no other line has"
    NAMESAKE = 4.1, "keeps a value under the name of another that is at hand"
    REBINDS = 0.6, "gives a variable a value that owes nothing to its last"
    OVERWRITES = 5.8, "does so before anything has read that"
    UNREAD = 3.9, "follows a variable that nothing reads"
    STALE = 1.7, "reads what that variable was made from"
    CHANGED = 4.0, "has changed since the last commit"

    # What the rules say.
    RULE = 0.3, "is named by a rule on the firmest grounds"
    RULE_OUTRANKED = 0.9, "is named, though another rule has firmer grounds"
    RULE_MENDS = -1.1, "is named for what `MENDS` has counted already"
    SHORT = 2.4, "is named in a short slice"
    VERY_SHORT = 4.0, "is named in a very short one"
