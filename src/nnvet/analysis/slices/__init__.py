"""The slice of a crash: every line that its sizes and values came through, best suspect first.

`lines` holds the slice. `arrays` and `values` add lines to it; they, `mends`, `others`, `writing`
and `variables` add clues; and `clues` says what each weighs. A clue rests on the record's kinds and
shapes, or on the structure of the source: never on a particular name, nor on a framework's words.
"""

from nnvet.analysis.shapes.failure import ShapeCrash
from nnvet.analysis.slices.arrays import follow_arrays
from nnvet.analysis.slices.lines import Slice
from nnvet.analysis.slices.values import follow_values
from nnvet.analysis.slices.writing import read_source


def slice_of(failure: ShapeCrash) -> Slice:
    found = Slice(failure)
    follow_arrays(found)
    follow_values(found)
    read_source(found)
    return found
