"""What speaks for or against a line, and how much.

A weight is a log-odds. They were fitted together, by logistic regression over the lines of each
slice, to faults planted in real model code and to small faulty programs, and rounded:
benchmarks/mutants/weights.py does that again. `DIFFERS` and `CHANGED` are set by judgement, since
those faults seldom show them, and `SHAPES` is raised for a test program's sake. A clue that weighs
little supplies words, or says whose arguments are worth following.
"""

from enum import Enum


class Clue(Enum):
    def __init__(self, weight: float, meaning: str) -> None:
        self.weight = weight

    # Where the line lies.
    PASSES = -0.4, "is in the slice, and not only on the stack of the error"
    FAILS = 1.9, "raises the error"
    CALLS = -0.6, "calls the code that does"
    CALLED_NEAR = 0.2, "calls the code that shaped an operand"
    NAMED = 0.9, "sets a variable that the failing line reads"
    NEAR = 0.0, "has few changes and checks between it and the error"
    UNCONFIRMED = 0.5, "carries a refused size that has agreed with no other since"
    BOTH_SIDES = -2.2, "leads to both operands, so that a change would move both"
    SAME_FUNCTION = 0.7, "lies in the function that fails"
    RUNNING = 0.3, "lies in one that has called it"
    IN_FINISHED = -1.4, "lies in a block that returned the shape that it was given"

    # The line that fails.
    RAISES = 2.0, "fails in Python's own code"
    GUARD = -0.8, "only checks, and raises"
    GIVEN_EMPTY = -2.2, "is given an array with no elements"
    BOTH_USUAL = 2.5, "is given two shapes that other lines make too"
    HAS_WORKED = -1.4, "has worked before"
    OWN_SETTING = 3.1, "would fit along another axis"
    OWN_ORDER = 1.3, "would fit with an operand's axes in another order"

    # What its ops do.
    CREATES = 0.0, "makes an array from none"
    SHAPES = 0.5, "gives another shape"
    PARTS = 0.5, "changes an axis that had the size which is needed"
    CUTS = 1.6, "slices such an axis of a weight's"
    SETS = 0.0, "is where a refused size starts"
    REGROUPS = 1.0, "reshapes across axes"
    BATCH = 1.4, "takes the batch off the first axis"
    STRANGE = 1.1, "gives a size that no layer, setting or input has"
    NO_EFFECT = 1.1, "transposes, and moves no axis"
    OUTER = 2.1, "stretches two operands of unequal rank"
    DIFFERS = 2.5, "gave another shape when the failing op worked"
    FIRST_ODD = 1.1, "is the first on its way to do something odd"
    LATER_ODD = -0.4, "does so after another has"

    # Another shape here would carry through to the failing op, and fit.
    MENDS = 1.3, "has such a shape"
    SETTING = 3.2, "gets it along another axis, or with its sizes in another order"
    SIZE = 0.0, "gets it with another size"
    KNOWN_SIZE = 1.1, "and a layer, a setting or an input has that size"
    NEXT_SIZE = 1.1, "and that size is one more, or less"
    ORDER = -0.2, "gets it with one transposition more"
    UNIT = -0.7, "gets it with an axis of 1 more, or less"
    EVENS_RANKS = 1.8, "and the operands then have one rank"
    LIKE_OTHER_PART = 1.5, "and another part of the same array has that shape"
    MEASURES_TOO = 1.7, "and reads the size of an axis on the same line"
    OTHER_ARRAY = -0.1, "gets it from another array at hand"
    UNREAD_ARRAY = 1.6, "which nothing has read"

    # What it builds.
    BUILDS = 0.4, "builds a weight that a refused size comes from"
    TAKES = 0.5, "builds the layer that refuses"
    OUTVOTED = 1.1, "builds for a size that fewer layers have than the other"
    ALSO_RIGHT = -1.5, "builds other sizes for other callers"

    # Plain values.
    PLAIN = -1.8, "runs no op"
    FEEDS = 2.3, "gives a value to a line that matters"
    FEEDS_AT_ONCE = 1.5, "does so with few lines in between"
    FEEDS_BOTH = -0.8, "does so for both operands"
    FEEDS_FAILURE = 0.7, "does so for the line that fails"
    FEEDS_ODD = 0.3, "does so for a line that goes wrong"
    FEEDS_ORDER = 1.7, "does so for a reshape that another order would mend"
    SHARED = -0.8, "goes wrong as others do that use the same value"
    MEASURES = 1.1, "reads a shape"
    PICKS_AXIS = 0.5, "picks axes of it by number"
    WRITES_SHAPE = 0.9, "writes the shape for a reshape that goes wrong"
    RENAMES = 1.4, "only picks a variable"
    IDLE = -1.8, "lies in an arm of an `if` in which nothing was seen to run"

    # How it is written.
    ODD_ONE = 1.4, "differs from two siblings that agree"
    NEAR_TWIN = 0.4, "is like another line, but does something else"
    TWIN = -1.0, "does what another line does"
    COPIED = -1.8, "stands word for word in another function"
    MISCOPIED = 1.7, "nearly does"
    USUAL_NUMBERS = -0.4, "gives a function the axes that another line gives it"
    ODD_NUMBERS = 1.3, "gives it others than all other lines do"
    REPEATS = 1.8, "has one variable twice"
    OUT_OF_ORDER = 2.3, "has two variables in an order that no other line has"
    NAMESAKE = 5.4, "keeps a value under the name of another that is at hand"
    NAMESAKE_GIVEN = 2.1, "gives it to a parameter that has the name of another"
    REBINDS = 0.6, "gives a variable a value that owes nothing to its last"
    OVERWRITES = 4.7, "does so before anything has read that"
    UNREAD = 3.7, "follows a variable that nothing reads"
    STALE = 1.6, "reads what that variable was made from"
    CHANGED = 4.0, "has changed since the last commit"

    # What the rules say.
    RULE = 0.3, "is named by a rule on the firmest grounds"
    RULE_OUTRANKED = 0.9, "is named, though another rule has firmer grounds"
    RULE_MENDS = -0.9, "is named for what `MENDS` has counted already"
    SHORT = 3.3, "is named in a short slice"
    VERY_SHORT = 3.9, "is named in a very short one"
