"""The words that an array might have, the likeliest first."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice, product

import numpy as np

from nnvet.analysis.distance import difference, size_of
from nnvet.analysis.irreps import width_of
from nnvet.analysis.trees import Array, Path
from nnvet.tools.equivariance.reading.uses import Uses
from nnvet.tools.equivariance.symmetry.groups import Family, Group, Transform
from nnvet.tools.equivariance.symmetry.words import INVARIANT, Word

Reading = dict[Path, Word]
Options = Mapping[Path, Sequence[Word]]

_MOST_COMBINED = 4096
_LEAST_SIDE = 4  # of an image; a shorter axis is one of colours
_TERMS = ("0e", "0o", "1o", "point", "1e", *(f"{n}{p}" for n in range(2, 7) for p in "eo"))


def combined(options: Options) -> Iterator[Reading]:
    """Those that depart least from the likeliest words come first."""
    ranks = islice(product(*(range(len(words)) for words in options.values())), _MOST_COMBINED)
    for chosen in sorted(ranks, key=sum):
        yield {path: options[path][rank] for path, rank in zip(options, chosen, strict=True)}


def _axes(array: Array, *sizes: int) -> list[int]:
    return [axis for axis in reversed(range(array.ndim)) if array.shape[axis] in sizes]


def _geometric(array: Array, group: Group, *kinds: str) -> list[Word]:
    axes = _axes(array, 3, group.dimensions)
    words = [Word.along(kind, [axis], array.ndim) for axis in axes for kind in kinds]
    for count in range(2, len(axes) + 1):
        words += [Word.along("tensor", one, array.ndim) for one in combinations(axes[::-1], count)]
    return words


def turning(uses: Uses, group: Group) -> Options:
    """Under rotations. The input that is most plainly geometric always turns."""
    options: dict[Path, list[Word]] = {}
    evidence = {}
    for path, array in uses.used.items():
        if array.dtype.kind != "f" or not array.ndim:
            continue
        declared = [Word.parse(text) for text in uses.declared(path)]
        declared = [word for word in declared if any(b.irrep != "0e" for b in word.blocks)]
        packed, is_copied = _packed(path, uses)
        words = [*(declared + packed) * (array.shape[-1] != 3), *_geometric(array, group, "vector")]
        reach = max(uses.xyz_reach(path, size) for size in {3, group.dimensions}) + len(declared)
        is_real = bool((array != array.round()).any())  # unlike a mask, or counts of cells
        if words:
            evidence[path] = (bool(array.any()), reach > 0, is_real, reach)
            is_likely = reach or (array.shape[-1] == 3 and is_real)
            words.insert(int(bool(is_likely)), INVARIANT)
            options[path] = words[not is_likely :][:1] if is_copied or not array.any() else words
    for anchor in (
        one for one in sorted(options, key=evidence.__getitem__)[-1:] if evidence[one][2]
    ):
        options[anchor] = [word for word in options[anchor] if word != INVARIANT]
    return options


def _packed(path: Path, uses: Uses) -> tuple[list[Word], bool]:
    """Words for xyz among other columns, and whether they are another input's, or its offsets."""
    array, edges = uses.arrays[path], uses.graphs.edges
    others = [a for p, a in uses.data.items() if p != path and a.shape[-1:] == (3,) and a.ndim > 1]
    others = [one for one in others if one.dtype.kind == "f" and one.size > 9 and one.std()]
    nodes = [one for one in others if len(one) == len(uses.graphs.owners) and edges.size]
    offsets = [sign * (one[edges[0]] - one[edges[1]]) for one in nodes for sign in (1, -1)]

    def columns(known: list[Array]) -> list[int]:
        flat = [one.ravel() for one in known if one.size == 3 * math.prod(array.shape[:-1])]
        parts = (array[..., n : n + 3].ravel() for n in range(array.shape[-1] - 2) if flat)
        return [n for n, part in enumerate(parts) if any(difference(part, a) < 1e-5 for a in flat)]

    def word(starts: Sequence[int]) -> Word:
        inside = {start + step for start in starts for step in (1, 2)}
        places = (column for column in range(array.shape[-1]) if column not in inside)
        return Word.joined("vector" if column in starts else "0e" for column in places)

    if copied := columns(offsets + others * (array.shape[-1] > 3)):
        return [word(copied)], True
    triples = uses.triples(path)
    if array.shape[-1] % 3 == 0 and any(one.size == array.size for one in triples):
        return [word(range(0, array.shape[-1], 3))], False
    taken = columns(triples)
    return [word(taken), *(word([one]) for one in taken if len(taken) > 1)] * bool(taken), False


def retyped(word: Word, kind: str) -> list[Word]:
    """`word` with all of its vectors, or one of them, as points or as pseudovectors."""
    if word.kind == "vector":
        return [Word.parse(word.text.replace("vector", kind))]
    parts = (term.partition("x") for term in word.text.split("+") if "xvector" in word.text)
    terms = [term for copies, _, term in parts for _ in range(int(copies))]
    places = [n for n, term in enumerate(terms) if term == "vector"]
    choices = [places, *([place] for place in places if 1 < len(places) <= 4)] * bool(places)
    return [Word.joined(kind if n in one else t for n, t in enumerate(terms)) for one in choices]


def may_be_places(path: Path, uses: Uses) -> bool:
    """Not offsets along edges, directions, or the rows of a cell."""
    array = uses.arrays[path]
    others = (one for one in uses.used.values() if one.shape[-1:] == (3,) and one.ndim > 1)
    is_cell = array.shape[-2:] == (3, 3) and any(one.shape != array.shape for one in others)
    is_unit = np.allclose(np.linalg.norm(array, axis=-1), 1)
    return bool(array.any()) and not (is_cell or is_unit or uses.graphs.is_per_edge(array))


def pictures(uses: Uses) -> Options:
    """The largest array with two long axes is an image, and so may the others be."""
    found = {p: words for p, array in uses.used.items() if (words := _images(array, _LEAST_SIDE))}
    for path in sorted(found, key=lambda path: -uses.used[path].size)[1:]:
        found[path].insert(int(uses.used[path].ndim > 2), INVARIANT)
    return found


def _images(array: Array, least: int) -> list[Word]:
    """Square ones first. Axis 0 is the batch, unless there are only two."""
    pairs = [(axis - 1, axis) for axis in reversed(range(1 + (array.ndim > 2), array.ndim))]
    pairs = [pair for pair in pairs if min(array.shape[axis] for axis in pair) >= least]
    pairs.sort(key=lambda pair: array.shape[pair[0]] != array.shape[pair[1]])
    return [Word.along("image", pair, array.ndim) for pair in pairs]


def set_axes(uses: Uses) -> list[tuple[int, int, int]]:
    """The size and the place of each axis that may be a set, and the rank of its array."""
    if uses.graphs.is_found:
        return [(len(uses.graphs.owners), 0, 2)]
    found: dict[tuple[int, int], int] = {}
    for array in sorted(uses.used.values(), key=lambda one: (one.dtype.kind != "f", -one.size)):
        for axis in (*range(1, array.ndim), 0) if array.ndim > 2 else range(array.ndim):
            found.setdefault((array.shape[axis], axis), array.ndim)
    return [(size, axis, rank) for (size, axis), rank in found.items() if size > 1]


def members(uses: Uses, size: int, axis: int) -> Options:
    """For a set of `size` that lies along `axis`, and the edges among its members."""
    graphs, options = uses.graphs, {}
    has_edges = bool(graphs.edge_axes) and size == len(graphs.owners)
    reorders = has_edges and not _may_rely_on_edge_order(uses)
    for path, array in uses.data.items():
        axes = sorted(_axes(array, size), key=lambda one: (one != axis, one))
        choices = [(one,) for one in axes] + list(combinations(sorted(axes), 2))
        if len(axes) > 1 and (
            len(uses.used) > 1 or array.shape[-2:] == (size, size) == array.shape
        ):
            choices.insert(int(array.dtype.kind == "f" and array.all()), choices.pop())  # adjacency
        words = [Word.along("set", one, array.ndim) for one in choices]
        if has_edges and path in graphs.edge_axes:
            options[path] = [Word.along("edges", [graphs.edge_axes[path]], array.ndim)]
            continue
        if reorders and graphs.is_per_edge(array):
            words.insert(0, Word.parse("set:0"))
        if array.dtype.kind in "iu" and array.ndim and array.max(initial=0) <= size:
            lookups = () if path in uses.labels else uses.lookups.get(path, ())
            is_index = any(size in op.inputs[0].shape for op in lookups)
            edges = Word.along("edges", axes[:1] or [array.ndim - 1], array.ndim)
            words = [edges, *words] if is_index else [*(words or [INVARIANT]), edges]
        if words:
            options[path] = [*words, INVARIANT] if path in uses.used else words[:1]
    anchors = [p for p in options if p in uses.used and uses.data[p].shape[axis:][:1] == (size,)]
    for anchor in sorted(anchors, key=lambda path: uses.data[path].dtype.kind != "f")[:1]:
        options[anchor] = [word for word in options[anchor] if axis in word.axes] or [INVARIANT]
    return options


def _may_rely_on_edge_order(uses: Uses) -> bool:
    """As where each edge is listed beside its reverse, or other indices point at edges."""
    edges, nodes = uses.graphs.edges, len(uses.graphs.owners)
    halves = (edges[:, ::2], edges[::-1, 1::2]), np.array_split(edges, 2, axis=1)
    are_paired = np.array_equal(*halves[0]) or np.array_equal(halves[1][0], halves[1][1][::-1])
    indices = (uses.arrays[path] for path in uses.lookups.keys() - uses.labels)
    return are_paired or any(array.max(initial=0) >= nodes for array in indices)


def for_output(
    array: Array, group: Group, inputs: Mapping[Path, Word], sizes: Sequence[int]
) -> list[Word]:
    """`sizes` are those of the sets."""
    if "set" in group.words:
        axes = _axes(array, *sizes)[::-1]
        choices = (one for count in (1, 2, 3) for one in combinations(axes, count))
        words = [Word.along("set", one, array.ndim) for one in choices]
        if array.dtype.kind in "iu" and array.ndim:
            words += [Word.along("edges", [axis], array.ndim) for axis in range(array.ndim)]
        return [INVARIANT, *words]
    words = _images(array, 2) if any(word.kind == "image" for word in inputs.values()) else []
    if array.dtype.kind == "f" and "vector" in group.words:
        kinds = ("vector", "pseudovector", *["point"] * (Family.TRANSLATION in group.samplers))
        words += [Word.parse("pseudoscalar"), *_geometric(array, group, *kinds)]
        words += [Word.along("tensor", [axis], array.ndim) for axis in _axes(array, 6, 9)[:1]]
    return [INVARIANT, *words]


def irreps_of(plain: Array, moved: Mapping[Transform, Array], tolerance: float) -> Word | None:
    """Reads the last axis from the left, an irrep at a time."""
    terms, start, scale = [], 0, size_of(plain)
    words = {term: Word.joined([term]) for term in _TERMS}

    def fits(word: Word) -> bool:
        part = np.s_[..., start : start + width_of(word.blocks)]
        return start + width_of(word.blocks) <= plain.shape[-1] and all(
            difference(word.act(transform, plain[part]), got[part], scale) <= tolerance
            for transform, got in moved.items()
        )

    while start < plain.shape[-1]:
        term = next((term for term, word in words.items() if fits(word)), None)
        if term is None:
            return None
        terms.append(term)
        start += width_of(words[term].blocks)
    return Word.joined(terms) if terms else None
