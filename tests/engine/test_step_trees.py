"""One walker serves names, plain flattening and rebuilding."""

from collections import UserDict, namedtuple
from dataclasses import dataclass

import numpy as np

from nnvet.analysis.trees import flatten, leaves, named_leaves, with_leaves

Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True)
class Batch:
    x: object
    extras: object


class Counting(dict):
    reads = 0

    def items(self):
        Counting.reads += 1
        return super().items()


def is_array(thing):
    return isinstance(thing, np.ndarray)


def test_names_read_like_source_and_run_none_of_the_scripts_code():
    one = np.ones(1)
    tree = Batch(one, Counting(pair=Pair(one, [3, one])))
    names = named_leaves({"batch": tree}, lambda thing: thing if is_array(thing) else None)
    assert list(names) == ["batch.x", "batch.extras['pair'].left", "batch.extras['pair'].right[1]"]
    assert Counting.reads == 0


def test_flatten_keeps_to_its_bounds():
    tree = [1, {"a": (2, [3])}, 4]
    assert list(flatten(tree)) == [1, 2, 3, 4]
    assert list(flatten(tree, most_items=2)) == [1, 2, 3]
    assert list(flatten(tree, most_depth=3)) == [1, 2, 4]


def test_a_rebuilt_tree_keeps_its_types_and_spares_the_original():
    one = np.ones(1)
    tree = (Batch(one, UserDict(pair=Pair(one, "text"))),)
    (new,) = with_leaves(tree, dict.fromkeys(leaves(tree, is_array), 7))
    assert new == Batch(7, UserDict(pair=Pair(7, "text")))
    assert tree[0].extras["pair"].left is one
