"""The model is evaluated on rows that it was trained on, or on near copies of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product, takewhile

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.model.figures import Bars
from nnvet.model.findings import Finding, Severity
from nnvet.source.text import where
from nnvet.tools.probe.base import Result
from nnvet.tools.probe.batches import Batch, Batches
from nnvet.tools.probe.origins import History, ancestors, line_apart, operands, placed, trail
from nnvet.tools.probe.recorder import Made
from nnvet.tools.probe.rows import distinct, flat, joined, keys_of, repeats, share_in

FEWEST_ROWS = 8
SOME, ALL = 0.02, 0.98  # of the evaluation rows
# Windows that are split in order share a few at the border, so near copies must be many.
MANY = 0.25
_SAMPLE = 64  # evaluation rows that are searched for
_CROWD = 20  # a row has fewer augmented copies than this, and a class has more members
_MOST_GROWTH = 30  # beyond this, the rows that were copied are the prototypes of a task
_SHIFTED = "share half of their numbers or more with one training row"


@dataclass(frozen=True)
class Overlap:
    share: float
    count: int  # of all the evaluation rows
    how: str = "are also training rows"

    def finding(self, why: str = "", fix: str = "") -> Finding:
        shared = round(self.share * self.count)
        message = f"{shared:,} of {self.count:,} evaluation rows ({self.share:.0%}) {self.how}"
        return Finding(
            "shared-rows",
            Severity.WARNING,
            message + (why and f": {why}"),
            fix=fix or "split the data so that no row is on both sides",
            evidence={"shared": shared, "rows": self.count},
        )


def samples_of(batch: Batch) -> Array:
    """The input that best tells one sample from another, without its padding."""
    rows = max(batch.inputs.values(), key=lambda one: (len(distinct(one)), one.size))
    masks = (m for m in batch.inputs.values() if m.shape == rows.shape and m is not rows)
    return next((rows * m for m in masks if m.dtype.kind != "f" and np.isin(m, (0, 1)).all()), rows)


def exact(trained: Array, tested: Array) -> Overlap | None:
    """Of keys. Rows that repeat within a split would also meet across two by chance."""
    share = float(np.isin(tested, trained).mean())
    chance = 4 * (1 - len(np.unique(trained)) / len(trained))
    return Overlap(share, len(tested)) if share >= max(SOME, 3 / len(tested)) + chance else None


def near(trained: Array, tested: Array) -> Overlap | None:
    """Rows that are a training row shifted, cropped or flipped, or with a little noise."""
    if trained.shape[1:] != tested.shape[1:] or tested[0].size < 4 or len(tested) < FEWEST_ROWS:
        return None
    rows = tested[:: len(tested) // _SAMPLE + 1]
    is_copy = np.isin(keys_of(rows), keys_of(trained))
    trained = trained[distinct(trained)]
    for test, how in (
        (_has_part, _SHIFTED),
        (_has_neighbour, "are a training row with a little noise"),
    ):
        share = float((test(trained, rows) | is_copy).mean())
        if share - is_copy.mean() >= MANY:
            return Overlap(share, len(tested), how)
    return None


def _has_part(trained: Array, rows: Array) -> Array:
    pairs, wanted = _pairs(trained), _pairs(rows)
    # Small numbers of few kinds, as in a sparse image or a short alphabet, meet by chance.
    usual = np.isin(_pairs(np.random.default_rng(0).permuted(flat(rows), axis=0)), pairs).mean()
    owners, places = np.nonzero(np.isin(pairs, wanted))
    if usual > MANY or not len(owners):
        return np.zeros(len(rows), bool)
    found = pairs[owners, places]
    votes = (np.bincount(owners[np.isin(found, row)], minlength=_CROWD) for row in wanted)
    half = 0.45 * wanted.shape[1]
    return np.array([1 <= (count >= half).sum() < len(trained) / 4 for count in votes])


def _pairs(array: Array) -> Array:
    """A key for each two elements that are side by side, in either order."""
    keys = keys_of(array.ravel()).reshape(len(array), -1)
    return keys[:, 1:] + keys[:, :-1]


def _has_neighbour(trained: Array, rows: Array) -> Array:
    x, y = flat(trained).astype(np.float32), flat(rows).astype(np.float32)
    if len(x) < 4 * _CROWD or trained.dtype.kind != "f":
        return np.zeros(len(y), bool)
    x, y = ((one - x.mean(0)) / (x.std(0) + 1e-6) for one in (x, y))
    squares = (y * y).sum(1)[:, None] + (x * x).sum(1) - 2 * y @ x.T
    nearest = np.partition(squares, (0, _CROWD), axis=1)
    found: Array = nearest[:, 0] < nearest[:, _CROWD] / 16
    return found


@dataclass
class _Side:
    """The way of a batch, back to where it meets that of the other."""

    batch: Batch
    own: list[Made]
    sets: list[Made]  # those that hold all of its rows, the latest first
    picks: list[Made]  # the positions by which they were picked

    @classmethod
    def of(cls, batch: Batch, way: list[Made], other: list[Made], history: History) -> "_Side":
        own = [made for made in way if made not in other]
        rows = joined([samples_of(one) for one in batch.stream.kept])
        count = len(distinct(rows))
        least = max(min(0.9 * count, len(samples_of(batch)) + 1), FEWEST_ROWS)
        # A batch of graphs has more rows than it has graphs.
        graphs = min(least, 1 + len(np.atleast_1d(next(iter(batch.outputs.values()), rows))))
        sets = [
            m
            for m in own[1:]
            if m.numbers.ndim and len(m.numbers) >= (graphs if m.kind == "list" else least)
        ]
        whole = next((made.numbers for made in way if made in other), rows[:0])
        sets = [made for made in sets if made.numbers.shape not in (rows.shape[1:], whole.shape)]

        def fit(index: Made) -> tuple[bool, int]:
            is_valid = whole.shape[1:] == rows.shape[1:] and index.numbers.max() < len(whole)
            has_them = is_valid and share_in(rows, whole[index.numbers]) > ALL
            return has_them, -abs(len(index.numbers) - (len(sets[-1].numbers) if sets else count))

        # A loader may pick its rows where no line of the user's sees it.
        call = replace(way[0], parents=history.read_at(batch.stream.site))
        picks = [one for made in own for one in operands(made) if _is_index(one, least)]
        picks += [one for one in operands(call) if _is_index(one, least) and not sets]
        order = trail(max(picks, key=fit)) if picks else []
        return cls(batch, own, sets, list(takewhile(lambda one: _is_index(one, 1), order)))

    def rows(self) -> Array:
        seen = joined([samples_of(one) for one in self.batch.stream.kept])
        whole = (made.numbers for made in self.sets if made.numbers[0].size == seen[0].size)
        return next(whole, seen).reshape(-1, *seen.shape[1:])


def _is_index(made: Made, least: float) -> bool:
    array = made.numbers
    return array.ndim == 1 and array.dtype.kind in "iu" and len(distinct(array)) >= least


def explain(history: History, batches: Batches, is_whole: bool) -> Iterator[Result]:
    """Rows in common are a fault only if the script meant to set the evaluation rows apart."""
    train = batches.training[0]
    trained = np.concatenate([keys_of(samples_of(one)) for one in batches.training])
    way = trail(history.given(train, samples_of(train)))
    tested = (keys_of(samples_of(batch)) for stream in batches.tests for batch in stream.kept)
    shares = [np.isin(keys, trained).mean() for keys in tested]
    has_fresh = not is_whole or min(shares, default=0) < 0.5
    for stream in batches.tests:
        # One place may go through several splits.
        for test in dict.fromkeys([stream.kept[0], stream.kept[-1]]):
            other = trail(history.given(test, samples_of(test)))
            sides = _Side.of(train, way, other, history), _Side.of(test, other, way, history)
            if stream.is_fed and not any(side.sets for side in sides):  # `fit` has split them
                for side in sides:
                    side.sets = [replace(side.own[0], array=side.rows())]
            common = [made for made in other if made in way]
            finding = _after_copying(*sides, common) or _by_split(*sides, common, has_fresh)
            finding = finding or (None if has_fresh else _wrong_split(*sides, way, history))
            if finding:
                yield replace(finding, symptom=stream.site.span)
                shared, rows = finding.evidence["shared"], finding.evidence["rows"]
                yield Bars("Evaluation rows", {"seen in training": shared, "new": rows - shared})
                return


def _pairs_of(first: list[Made], second: list[Made]) -> list[tuple[Made, Made]]:
    """Those that can be compared, the earliest first."""
    pairs = product((m for m in first if m not in second), (m for m in second if m not in first))
    alike = [(a, b) for a, b in pairs if a.numbers.shape[1:] == b.numbers.shape[1:]]
    return sorted(alike, key=lambda pair: sorted((pair[0].order, pair[1].order))[::-1])


def _after_copying(train: _Side, test: _Side, common: list[Made]) -> Finding | None:
    """The split is sound, but what it split had several copies of a row, or overlapping windows."""
    pairs = _pairs_of(train.sets, test.sets) or _pairs_of(train.picks, test.picks)
    if not (pairs and common):
        return None
    trained, tested = train.rows(), test.rows()
    share = share_in(tested, trained)
    overlap = near(trained, tested) or (Overlap(share, len(tested)) if share >= SOME else None)
    if overlap is None or _are_few(trained):
        return None
    split = max(pairs[0], key=lambda made: made.order)
    targets = [one.target for one in train.batch.stream.kept if one.target is not None]
    classes = len(distinct(joined(targets))) if targets and targets[0].dtype.kind != "f" else 0
    for made in reversed(common):
        if source := _copied_from(made, max(2 * classes, 2 * FEWEST_ROWS)):
            sizes = f"{len(source.numbers):,} rows are made into {len(made.numbers):,}"
            fix = "split first, and then oversample or augment the training rows alone"
            finding = overlap.finding(f"{sizes} before they are split", fix)
            return placed(finding, made.span, split.span, "the copies are split here")
    # A split in order leaves alike only what repeats by nature, as a pure wave does.
    first = pairs[0][1].numbers
    windows = [made for made in common if made.numbers.shape[1:] == first.shape[1:]]
    if first.ndim > 1 and windows:
        whole = max(reversed(windows), key=lambda made: made.numbers.size)
        first = np.flatnonzero(np.isin(keys_of(whole.numbers), keys_of(first)))
    if overlap.how == _SHIFTED and share < SOME and (np.diff(np.sort(first)) > 1).mean() > MANY:
        fix = "split the series in time, or by recording, before it is cut into windows"
        finding = overlap.finding("windows that overlap are split at random", fix)
        shuffle = (test.picks or [_shuffle_in(common) or split])[-1]
        return placed(finding, shuffle.span, split.span, "they are split here")
    return None


def _shuffle_in(way: list[Made]) -> Made | None:
    """The order in which rows were put, or else the step that put them so."""
    for after, before in pairwise(way):
        new, old = keys_of(after.numbers), keys_of(before.numbers)
        if len(new) == len(old) and (new != old).any() and np.isin(new, old).all():
            orders = (one for one in operands(after) if _is_index(one, len(new)))
            return next(orders, after)
    return None


def _are_few(rows: Array) -> bool:
    """Whether there are so few possible rows that a sample of them is bound to repeat."""
    kinds = [len(np.unique(column)) for column in flat(rows)[:, :64].T]
    return bool(np.log2(kinds).sum() < np.log2(len(rows)) + 8)


def _copied_from(made: Made, least: int) -> Made | None:
    rows = made.numbers
    for source in ancestors(made):
        before = source.numbers
        is_alike = before.ndim == rows.ndim > 0 and before.shape[1:] == rows.shape[1:]
        if not is_alike or source.span == made.span or len(before) < least:
            continue
        if 1.05 * len(before) < len(rows) <= _MOST_GROWTH * len(before) and repeats(before) < 0.1:
            new = rows[~np.isin(keys_of(rows), keys_of(before))]
            copies = near(before, new) if len(new) else Overlap(1, 0)
            if copies and copies.share > 0.5:
                return source
    return None


def _by_split(train: _Side, test: _Side, common: list[Made], has_fresh: bool) -> Finding | None:
    by_rows, by_place = _pairs_of(train.sets, test.sets), _pairs_of(train.picks, test.picks)
    if common and test.sets and not (train.sets or train.picks):  # it trains on the whole
        by_rows = _pairs_of(common[:1], test.sets)
    pairs = by_rows or (by_place if common else [])
    if not pairs:
        return None
    trained, tested = (keys_of(made.numbers) for made in pairs[-1])
    overlap = exact(trained, tested)
    if overlap is None or np.isin(trained, tested).mean() > ALL:  # it is scored on all the data
        return None
    if len(tested) > len(test.rows()) and overlap.share < MANY and pairs is by_rows:
        return None  # a series, of which the first window may reach back
    roots = train.own[-1], test.own[-1]
    is_twice = not common and roots[0].span == roots[1].span
    if not common and (_are_few(pairs[-1][0].numbers) or pairs[-1][1].step):
        return None
    if overlap.share > ALL and not is_twice:
        # To keep an eye on a few training rows is no fault.
        is_head = np.array_equal(trained[: len(tested)], tested)
        is_glance = pairs[-1][1].step or (is_head and not test.picks)
        if is_glance or has_fresh or not (common and test.batch.stream.is_scored):
            return None
    found = (p for p in [*by_place, *by_rows] if exact(*(keys_of(made.numbers) for made in p)))
    first, last = sorted(next(found), key=lambda made: made.order)
    spans = line_apart(last.site, first.site), line_apart(first.site, last.site)
    return placed(overlap.finding(), *spans, "the other side is taken here")


def _wrong_split(train: _Side, test: _Side, way: list[Made], history: History) -> Finding | None:
    """Rows were held out and never used, and the script scores the training rows in their place."""
    if not test.batch.stream.is_scored:
        return None
    for taken in [*train.picks[:1], *way[1:]]:
        for held in history.made:
            if held.step == 0 and _is_rest_of(held, taken):
                rows = len(distinct(test.rows()))
                unused = f"the {len(held.numbers):,} that {where(held.span)} holds out go unused"
                finding = Overlap(1, rows).finding(unused, "evaluate on the rows that are held out")
                trained = set(ancestors(way[0])) | set(history.read_at(train.batch.stream.site))
                own = [m for m in ancestors(test.own[0]) if m not in trained and not m.step]
                lines = {(span.file, span.line) for span in train.batch.stream.site.spans}
                calls = [s for s in test.batch.stream.site.spans if (s.file, s.line) not in lines]
                holders = (m.span for m in reversed(own) if taken in ancestors(m))
                cause = next(holders, calls[-1] if calls else test.batch.stream.site.span)
                return placed(finding, cause, held.span, "these rows are never used")
    return None


def _is_rest_of(held: Made, taken: Made) -> bool:
    rows, rest = taken.numbers, held.numbers
    if rest.ndim != rows.ndim or not rest.ndim or rest.shape[1:] != rows.shape[1:]:
        return False
    if not max(FEWEST_ROWS, len(rows) / 20) <= len(rest) <= len(rows) or share_in(rest, rows):
        return False
    wholes = [one.numbers for one in operands(taken) if one in operands(held)]
    is_index = _is_index(held, len(rest)) and _is_index(taken, len(rows))
    if is_index and held.span == taken.span:
        return True
    alike = (whole for whole in wholes if whole.shape[1:] == rows.shape[1:] and whole.ndim)
    return any(share_in(np.concatenate([rows, rest]), whole) == 1 for whole in alike)
