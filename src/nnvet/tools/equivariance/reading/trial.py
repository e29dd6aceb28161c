"""Tries readings on the model, and keeps one that holds, or else the one that holds furthest."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from nnvet.analysis.distance import difference, size_of
from nnvet.analysis.lineage import ancestors
from nnvet.analysis.trees import Array, Path
from nnvet.engine.capture import NothingToTestError, UnavailableError
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.faults import beyond_guards
from nnvet.tools.equivariance.reading import options
from nnvet.tools.equivariance.reading.options import Options, Reading, combined
from nnvet.tools.equivariance.reading.uses import Uses
from nnvet.tools.equivariance.symmetry.description import Described
from nnvet.tools.equivariance.symmetry.groups import Family, Transform
from nnvet.tools.equivariance.symmetry.walks import (
    MOVING,
    kind_of,
    origins,
    sound_from,
    unsound_lineage,
)
from nnvet.tools.equivariance.symmetry.words import ANY, INVARIANT, Word

_MOST_TRIED = 24  # readings in one search; each takes a run, or three if it fails
_MOST_TRACED = 6  # of those that fail; each takes four traces
_NEAR = 0.5  # an unrelated word is off by about 1


class _Reach(NamedTuple):
    """How far a reading holds. The larger the better, and the first field counts most."""

    shown: int  # inputs that it turns, and that the model treats as vectors
    layers: int  # that stay sound
    breaks: int  # lines at which soundness is lost, as a negative number
    steps: int  # that stay sound


class Reader:
    def __init__(self, bench: Bench, uses: Uses, inputs: Reading, outputs: Reading) -> None:
        """`bench` has the group. `inputs` and `outputs` are the words that the user gave."""
        self._bench, self._uses, self._group = bench, uses, bench.symmetry.group
        self._given_inputs, self._given_outputs = inputs, outputs
        self._tolerance = beyond_guards(bench)
        if not all(size_of(array) for array in bench.outputs.values()):
            with suppress(UnavailableError):  # a last layer that starts at zero fits any reading
                if (shaken := bench.having(shaken=True)).outputs:
                    self._bench = shaken
        self.has_rivals = False  # whether several readings were tried, of which none held

    def read(self) -> Described:
        """Its group lacks translations if no input is a place."""
        families, words = set(self._group.samplers), self._inputs()
        if not any(word.has_points for word in words.values()) and not self._is_described:
            families.discard(Family.TRANSLATION)
        return self._described(words, families)[0]

    @property
    def _is_described(self) -> bool:
        return self._given_inputs.keys() == self._bench.inputs.keys()

    def _inputs(self) -> Reading:
        group, uses = self._group, self._uses
        first = next(iter(group.samplers))
        if self._is_described:
            return self._best(self._readings({}), first)
        if "set" in group.words:
            return self._sets()
        if "image" in group.words and (images := options.pictures(uses)):
            return self._best(self._readings(images), first)
        turning = options.turning(uses, group) if "vector" in group.words else {}
        words = self._best(self._readings(turning), first)
        if Family.TRANSLATION in group.samplers:
            words = self._with_points(words)
        if Family.MIRROR in group.samplers:
            # With pseudovectors alone, a mirror is only a rotation.
            choices = {p: [w, *options.retyped(w, "pseudovector")] for p, w in words.items()}
            odd = [one for one in self._readings(choices) if any(map(_is_odd, one.values()))]
            words = self._first_holding(odd, Family.MIRROR) or words if len(odd) > 1 else words
        return words

    def _readings(self, choices: Options) -> Iterator[Reading]:
        given, blank = self._given_inputs, dict.fromkeys(self._bench.inputs, INVARIANT)
        for reading in combined({path: one for path, one in choices.items() if path not in given}):
            whole = blank | reading | given
            if any(word != INVARIANT for word in whole.values()):
                yield whole

    def _with_points(self, words: Reading) -> Reading:
        def readings(paths: Collection[Path]) -> list[Reading]:
            points = {p: options.retyped(w, "point") * (p in paths) for p, w in words.items()}
            found = self._readings({path: [words[path], *points[path]] for path in reversed(words)})
            return [one for one in found if any(word.has_points for word in one.values())]

        moving = [p for p, word in words.items() if word.axes and self._uses.arrays[p].any()]
        if likely := readings([p for p in moving if options.may_be_places(p, self._uses)]):
            return self._best(likely, Family.TRANSLATION)
        return self._first_holding(readings(moving), Family.TRANSLATION) or words

    def _sets(self) -> Reading:
        """Any model treats the samples of a batch alike, so they are the set as a last resort."""
        family, axes = Family.PERMUTATION, options.set_axes(self._uses)
        ranked: list[tuple[tuple[int, ...], Reading]] = []
        for size, axis, rank in axes:
            readings = list(self._readings(options.members(self._uses, size, axis)))
            if not readings:
                continue
            words = self._best(readings, family)
            holds = len(axes) == 1 or self._error(words, family) <= self._tolerance
            is_batch = holds and len(axes) > 1 and self._is_batch(words, size)
            if holds and not (is_batch or ranked):
                return words
            layers = 0 if is_batch else self._reach(words, family).layers
            # A batch of rows is likelier than a set of numbers that share no weights.
            is_likely = rank < 3 or not is_batch
            ranked.append(((layers > 0, holds and layers > 0, layers, is_likely), words))
        return max(ranked, key=lambda one: one[0])[1] if ranked else self._best([], family)

    def _is_batch(self, words: Reading, size: int) -> bool:
        """Whether a member can take the place of another, with no effect on the rest."""
        bench = self._bench.under(self._described(words, [Family.PERMUTATION])[0])
        copying = Transform(Family.PERMUTATION, "", orders={size: np.maximum(np.arange(size), 1)})
        with suppress(Exception):  # a batch norm mixes while it trains
            benches = (bench.having(other_mode=True) if other else bench for other in (False, True))
            return any(max(one.errors(copying).values()) <= self._tolerance for one in benches)
        return False

    def _first_holding(self, readings: Iterable[Reading], family: Family) -> Reading | None:
        tried = islice(readings, _MOST_TRIED)
        return next((one for one in tried if self._error(one, family) <= self._tolerance), None)

    def _best(self, readings: Iterable[Reading], family: Family) -> Reading:
        readings = list(islice(readings, _MOST_TRIED))
        if not readings:
            raise NothingToTestError(f"{self._group.name} has nothing to act on among the inputs")
        errors = []
        for words in readings if len(readings) > 1 else ():
            errors.append(self._error(words, family))
            if errors[-1] <= self._tolerance:
                return words
        failing = [one for one, e in zip(readings, errors, strict=False) if math.isfinite(e)]
        self.has_rivals |= len(readings) > 1
        if len(failing) < 2:
            return (failing or readings)[0]
        return max(failing[:_MOST_TRACED], key=lambda words: self._reach(words, family))

    def _error(self, words: Reading, family: Family) -> float:
        try:
            return self._described(words, [family])[1]
        except Exception:  # the model need not survive a wrong reading
            return math.inf

    def _reach(self, words: Reading, family: Family) -> _Reach:
        uses, is_shift = self._uses, family is Family.TRANSLATION
        try:
            bench = self._bench.under(self._provisional(words, [family]))
            runs = bench.compare(bench.transforms(family, 1)[0])
        except Exception:
            return _Reach(-1, 0, 0, 0)
        moved = [p for p, word in words.items() if (word.has_points if is_shift else word.axes)]
        sound = sound_from(moved, runs) & set(ancestors(*runs.trace.outputs.values()))
        broken = (one for one in runs.trace.outputs.values() if runs.error(one) > runs.tolerance)
        breaks = {v.site for one in broken for v in origins(unsound_lineage(one, runs), runs)}
        is_turned = family is Family.ROTATION and not self._group.moves_elements
        shown = (p for p in moved if is_turned and uses.xyz_reach(p, self._group.dimensions))
        return _Reach(
            sum(sum(b.copies for b in words[p].blocks if b.degree) or 1 for p in shown),
            len(Uses(bench.inputs, runs.trace).layers_among(sound)),
            -len(breaks),
            sum(kind_of(v) not in MOVING and not (is_shift and runs.multiples(v)) for v in sound),
        )

    def _provisional(self, words: Reading, families: Collection[Family]) -> Described:
        """Outputs that look like smaller images set the steps of a shift."""
        results, group = self._bench.outputs, self._group.only(families)
        sides = [self._bench.inputs[p].shape[w.axes[0]] for p, w in words.items() if w.axes]
        images = {
            path: word
            for path, array in results.items()
            for word in options.for_output(array, group, words, ())[1:2]
            if word.kind == "image" and array.ndim > 2 and sides[0] % array.shape[word.axes[0]] == 0
        }
        return Described(group, words, images | self._given_outputs, results)

    def _described(self, words: Reading, families: Collection[Family]) -> tuple[Described, float]:
        """With the outputs' nearest words, and the error that these leave."""
        symmetry = self._provisional(words, families)
        if self._given_outputs.keys() == symmetry.results.keys() and self._is_described:
            return symmetry, 0
        fit = _Fit(self._bench.under(symmetry), self._tolerance)
        found = {path: fit.word(path, self._given_outputs.get(path)) for path in symmetry.results}
        outputs = {path: word for path, (word, _) in found.items()}
        return replace(symmetry, outputs=outputs), max(error for _, error in found.values())


class _Fit:
    """The outputs after one transform of each family."""

    def __init__(self, bench: Bench, tolerance: float) -> None:
        self._bench, self._tolerance = bench, tolerance
        count = 2 if {Family.PERMUTATION, Family.SHIFT} & {*bench.families} else 1
        transforms = [one for family in bench.families for one in bench.transforms(family, count)]
        self._moved = {
            t: bench.run(bench.symmetry.move_inputs(t, bench.inputs)) for t in transforms
        }

    @cached_property
    def _unsoundness(self) -> list[dict[Path, float]]:
        return [self._bench.unsoundness(*pair) for pair in self._moved.items()]

    def word(self, path: Path, given: Word | None) -> tuple[Word, float]:
        bench, plain = self._bench, self._bench.outputs[path]
        group, moved = bench.symmetry.group, {t: got[path] for t, got in self._moved.items()}
        sizes = [*next(iter(moved)).orders]
        words = [given] if given else options.for_output(plain, group, bench.symmetry.inputs, sizes)
        errors = [self._miss(word, plain, moved) for word in words]
        if not given and size_of(plain, *moved.values()) <= 1e-6 * bench.floor:
            return ANY, 0  # zeros fit every word, and other inputs may show that one is wrong
        fitting = next((n for n, error in enumerate(errors) if error <= self._tolerance), None)
        if fitting is not None or (given and given != ANY):
            return words[fitting or 0], errors[fitting or 0]
        if not given and not group.moves_elements and plain.ndim and plain.dtype.kind == "f":
            is_same = all(got.shape == plain.shape for got in moved.values())
            if irreps := is_same and options.irreps_of(plain, moved, self._tolerance):
                return irreps, 0
        error, free = min(errors), max(one[path] for one in self._unsoundness)
        # Three numbers that keep their inner products are a vector, though perhaps a garbled one.
        is_xyz = not group.moves_elements and plain.shape[-1:] == (3,) != plain.shape[-2:-1]
        is_free = free <= min(self._tolerance, 1e-3 * error)
        if given or (is_free and not is_xyz):
            return ANY, free
        is_near = is_free or error <= _NEAR * len(moved) ** 0.5
        return words[errors.index(error)] if is_near else ANY, error

    def _miss(self, word: Word, plain: Array, moved: dict[Transform, Array]) -> float:
        floor = self._bench.floor
        return sum(difference(word.act(t, plain), got, floor) for t, got in moved.items())


def _is_odd(word: Word) -> bool:
    return word.kind in ("vector", "point") or any(block.parity < 0 for block in word.blocks)
