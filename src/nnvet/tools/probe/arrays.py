"""The probes `leak` and `data` as an assertion on arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nnvet.analysis.trees import Array
from nnvet.model.errors import InputError
from nnvet.model.findings import Finding, Report
from nnvet.report.terminal import render
from nnvet.tools.probe.recorder import numbers_of
from nnvet.tools.probe.rows import keys_of
from nnvet.tools.probe.rules import noise_drawn_twice, padding_in_labels, shared_rows, split_scaling
from nnvet.tools.probe.rules.target_in_input import leak_in


def assert_sound_data(
    inputs: Any, targets: Any = None, *, evaluation: Any = None, ignore_index: int = -100
) -> None:
    """Fail if the data leaks, or is not what the model should get.

    `inputs` and `targets` are the training rows as the model and its loss get them, and
    `evaluation` is the inputs that are held out. Each is an array, a tensor, a table or a list.
    """
    __tracebackhide__ = True
    x = _rows("inputs", inputs)
    if targets is None and evaluation is None:
        raise InputError("there is nothing to check: give `targets`, `evaluation` or both")
    findings: list[Finding] = []
    with np.errstate(all="ignore"):
        if targets is not None:
            findings += _of_targets(x, _rows("targets", targets), ignore_index)
        if evaluation is not None:
            findings += _of_splits(x, _rows("evaluation", evaluation))
    if findings:
        raise AssertionError(f"\n{render(Report(findings))}")


def _rows(name: str, given: Any) -> Array:
    array = numbers_of(given)
    if array is None or not array.ndim:
        raise InputError(f"`{name}` has to be rows of numbers, all of one shape")
    return array


def _of_targets(x: Array, y: Array, ignored: int) -> Iterator[Finding]:
    if len(x) != len(y):
        raise InputError(f"there are {len(x):,} rows of inputs, but {len(y):,} of targets")
    padding = padding_in_labels.padding_in([([x], y)], ignored) if y.ndim == 2 else None
    yield from (found.finding() for found in (leak_in(x, y), padding) if found)
    yield from filter(None, [noise_drawn_twice.unreached([x], y)])


def _of_splits(x: Array, tested: Array) -> Iterator[Finding]:
    if x.shape[1:] != tested.shape[1:]:
        raise InputError(f"training rows have the shape {x.shape[1:]}, others {tested.shape[1:]}")
    if overlap := shared_rows.exact(keys_of(x), keys_of(tested)) or shared_rows.near(x, tested):
        yield overlap.finding()
    elif x.dtype.kind == "f" and x.ndim > 1 and len(tested) >= split_scaling.FEWEST_ROWS:
        x, tested = x.astype(float), tested.astype(float)
        if kind := split_scaling.own_statistics(tested):
            yield split_scaling.finding_of(x, tested, f"are scaled by their own {kind}")
        elif split_scaling.gap(x, tested) > split_scaling.FAR:
            yield split_scaling.finding_of(x, tested, "are on another scale")
