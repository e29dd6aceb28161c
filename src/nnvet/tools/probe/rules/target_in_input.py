"""A column of the input is the target, or a plain function of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.model.findings import Finding, Severity
from nnvet.tools.probe.base import Result
from nnvet.tools.probe.batches import Batch, Batches
from nnvet.tools.probe.origins import History, ancestors, operands, placed, trail
from nnvet.tools.probe.recorder import Made
from nnvet.tools.probe.rows import are_windows, correlation, distinct, flat, joined, ranks

FEWEST_ROWS = 48  # with two classes, a column then fits by chance once in 10**14
_SCALED = "the target on another scale"
_MOST_ROWS = 512
_MOST_COLUMNS = 1 << 13


@dataclass(frozen=True)
class Leak:
    columns: tuple[int, ...]  # along `axis`
    axis: int  # of the input
    width: int
    rows: int
    how: str
    is_last_step: bool  # only the end of a window has it
    is_like_others: bool  # as a position in a sequence is

    def finding(self) -> Finding:
        first, *others = self.columns
        place = f"columns {first} to {others[-1]} are" if others else f"column {first} is"
        place = f"of the input's {self.width} columns, {place}"
        place = "the last step of each input window is" if self.is_last_step else place
        fix = "leave the target, and all that is computed from it, out of the inputs"
        return Finding(
            "target-in-input",
            Severity.WARNING,
            f"{place} {self.how} in all {self.rows:,} rows that were checked, "
            "so the model only has to read it off",
            fix="take the target from the step after the window" if self.is_last_step else fix,
            evidence={"columns": list(self.columns), "axis": self.axis, "rows": self.rows},
        )


def leak_in(inputs: Array, targets: Array) -> Leak | None:
    if inputs.ndim == 3 and targets.shape[:2] == inputs.shape[:2] and targets[0, 0].size == 1:
        inputs, targets = inputs.reshape(-1, inputs.shape[2]), targets.reshape(-1)  # by position
    if len(inputs) != len(targets) or not 2 < inputs[0].size <= _MOST_COLUMNS:
        return None
    kept = distinct(inputs)[:_MOST_ROWS]
    x, y = inputs[kept].astype(float), flat(targets[kept]).astype(float)
    is_one_hot = y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all()
    y = y.argmax(1)[:, None] if is_one_hot else y
    if len(x) < FEWEST_ROWS or not (
        np.isfinite(x).all() and np.isfinite(y).all() and y[:, 0].std()
    ):
        return None
    found, how = _functions_of(flat(x), y[:, 0])
    if not found.any() or (flat(x).std(0) > 0).sum() < 1.5 * found.sum():
        return None  # with little else to go on, the relation is the task
    if how == _SCALED and not _tell_of(flat(x)[:, ~found], y[:, 0]):
        return None  # likewise, if the others have nothing to do with it
    places = np.nonzero(found.reshape(x.shape[1:]))
    axis = min(range(len(places), 0, -1), key=lambda n: len(set(places[n - 1])) / x.shape[n])
    columns = tuple(sorted(set(places[axis - 1].tolist())))
    is_whole = found.sum() == len(columns) * x[0].size // x.shape[axis]
    # Its neighbours in time are at one stride before it.
    is_last = found.sum() == 1 and x.ndim < 4 and places[0][0] == x.shape[1] - 1
    others = (
        x.reshape(len(x), x.shape[1], -1)[:, :-1, found.argmax() % x[0, 0].size]
        if is_last
        else flat(x)[:, ~found]
    )
    is_like = _is_like(flat(x)[:, found], others)
    is_last &= is_like and how == "the target" and _is_smooth(x)
    # A mark at one place of a sequence or an image, or a token to recall, is a task.
    if not is_last and (not is_whole or y.shape[1] > 1 or inputs.dtype.kind != "f"):
        return None
    return Leak(columns, axis, x.shape[axis], len(x), how, bool(is_last), is_like)


def _functions_of(x: Array, y: Array) -> tuple[Array, str]:
    """The columns that give the target away, and in which form."""
    varies = x.std(0) > 0
    same: Array = np.isclose(x, y[:, None], 1e-6, 1e-6 * y.std()).min(0)
    if same.any():
        return same, "the target"
    order = np.argsort(y)
    steps, rises = np.diff(x[order], axis=0), np.diff(y[order]) > 0
    is_function = varies & (steps[~rises] == 0).all(0)
    if rises.sum() >= len(y) / 4:  # rounding may join two targets that are close
        is_monotone = (steps >= 0).all(0) | (steps <= 0).all(0)
        is_strict = (steps[rises] != 0).mean(0) > 0.9
        return is_function & is_monotone & is_strict, _SCALED
    classes = x[order][np.r_[True, rises]]
    is_code = is_function & (np.diff(np.sort(classes, 0), axis=0) != 0).all(0)
    if is_code.any():
        return is_code, "the target in another code"
    marks = is_function & ((classes == classes.max(0)).sum(0) == 1)
    return marks & (marks.sum() >= len(classes) - 1), "the target, one-hot,"


def _tell_of(columns: Array, y: Array) -> bool:
    """Whether any of them goes with the target, or its size does, beyond chance."""
    columns = columns[:, :256] - columns[:, :256].mean(0)
    ways = (*columns.T, *np.abs(columns).T)
    return bool(max(abs(correlation(one, y)) for one in ways) > 3.5 / np.sqrt(len(y)))


def _is_like(column: Array, others: Array) -> bool:
    levels = np.linspace(0.05, 0.95, 10)
    gap = np.abs(np.quantile(column, levels) - np.quantile(others, levels)).mean()
    return bool(gap < 0.2 * column.std())


def _is_smooth(x: Array) -> bool:
    """Whether its rows are windows of a series, rather than of numbers drawn apart."""
    return correlation(x[:, -1] - x[:, -1].mean(0), x[:, -2] - x[:, -2].mean(0)) > 0.3


def search(batches: Sequence[Batch]) -> tuple[Leak, Array] | None:
    """The leak, and the input of the first batch that has it."""
    scored = [batch for batch in batches if batch.target is not None and batch.target.ndim]
    for path, first in scored[0].inputs.items() if scored else ():
        pairs = [
            (x, _by_row(one, x)) for one in scored[:64] if (x := one.inputs.get(path)) is not None
        ]
        if leak := leak_in(*(joined(side, 1 << 40) for side in zip(*pairs, strict=True))):
            return leak, first
    return None


def _by_row(batch: Batch, inputs: Array) -> Array:
    """The target of each row, or position. A graph's goes for each of its nodes."""
    target = batch.losses[0].target
    for graphs in batch.inputs.values() if len(target) < len(inputs) else ():
        is_index = graphs.shape == inputs.shape[:1] and graphs.dtype.kind in "iu"
        if is_index and graphs[-1] + 1 == len(target) and np.isin(np.diff(graphs), (0, 1)).all():
            return np.asarray(target[graphs])
    is_flattened = inputs.ndim == 3 and target.shape == (inputs[..., 0].size,)
    return target.reshape(inputs.shape[:2]) if is_flattened else target


def explain(history: History, batches: Batches) -> Iterator[Result]:
    if not (found := search(batches.training)):
        return
    leak, inputs = found
    batch = next(one for one in batches.training if one.target is not None)
    way = trail(history.given(batch, inputs))
    targets = trail(history.given(batch, batch.losses[0].target))
    if leak.is_last_step:
        yield from _off_by_one(leak, way, targets)
        return
    first = way[0]
    for made in way[1:]:
        if made.kind == "list" and made.numbers.shape > (leak.width,) and made.numbers.ndim == 1:
            continue  # of graphs, which hold the rows
        if leak.width not in made.numbers.shape[-2:] or _is_written(made, first, leak):
            break
        first = made if made.numbers.shape[-1] == leak.width or made.numbers.ndim > 2 else first
    chain = way[: way.index(first) + 1]
    takers = [m for m in history.made if _is_column_of(m, chain, leak) and m not in way]
    if takers and leak.is_like_others and not _has_source(first):
        return  # the target was defined as that column
    if takers:  # a table has to hold the target; the fault is to take all of it
        table = next(one for one in chain if one in operands(takers[0]))
        taken = [one for one in chain[1 : chain.index(table)] if one.numbers.size > inputs.size]
        first = taken[-1] if taken else table if _has_source(table) else takers[0]
    yield replace(leak.finding(), cause=(_derived(first, leak) or first).span)


def _is_written(before: Made, after: Made, leak: Leak) -> bool:
    """Whether that column is all that the step changed."""
    if before.numbers.shape != after.numbers.shape or before.numbers.shape[-1] != leak.width:
        return False
    old, new = (made.numbers.reshape(-1, leak.width) for made in (before, after))
    changed = np.flatnonzero((old != new).any(0))
    column = leak.columns[0]
    return tuple(changed) == leak.columns and abs(correlation(old[:, column], new[:, column])) < 0.9


def _has_source(made: Made) -> bool:
    """Whether it was put together, or picked, from other arrays of as many rows."""
    rows = made.numbers.shape[:1]
    return any(one.numbers.shape[:1] == rows for one in operands(made)) or made.kind == "list"


def _is_column_of(made: Made, tables: list[Made], leak: Leak) -> bool:
    column = made.numbers
    wholes = (one.numbers for one in operands(made) if one in tables and column.size)
    return any(
        abs(correlation(ranks(whole[..., leak.columns[0]]), ranks(column))) > 0.9
        for whole in wholes
        if whole.shape[-1] == leak.width and whole.size == column.size * leak.width
    )


def _derived(first: Made, leak: Leak) -> Made | None:
    """The step that computed the column from the target, if it is not the target itself."""
    if leak.how == "the target" or first.numbers.ndim != 2 or first.numbers.shape[1] != leak.width:
        return None
    column = first.numbers[:, leak.columns[0]].astype(np.float32)

    def has_it(made: Made) -> bool:
        rows = made.numbers
        is_long = rows.ndim and len(rows) == len(column)
        return bool(is_long and (flat(rows).astype(np.float32) == column[:, None]).all(0).any())

    made = min([first, *filter(has_it, ancestors(first))], key=lambda one: one.order)
    # What the data came with is no line's doing.
    is_added = any(one.numbers.ndim == 2 for one in ancestors(made))
    return made if is_added else None


def _off_by_one(leak: Leak, way: list[Made], targets: list[Made]) -> Iterator[Result]:
    own = [made for made in targets if made not in way]
    windows = [made for made in way if made not in targets]
    shared = next((made for made in way if made in targets), None)
    if (
        shared
        and shared.numbers.shape[1:] == way[0].numbers.shape[1:]
        and not are_windows(shared.numbers)
    ):
        return  # the target was defined as that step
    yield placed(leak.finding(), own[-1].span, windows[-1].span, "the windows are cut here")
