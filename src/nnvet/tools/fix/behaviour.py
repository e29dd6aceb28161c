"""What an edited script does beyond not crashing: its results, and how it takes other batches."""

import math
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from nnvet.adapters.state import imported_states
from nnvet.analysis.trees import Array, leaves, with_leaves
from nnvet.model.changes import EditSource
from nnvet.tools.fix.live import Ended, Interrupt, attempt, reseed
from nnvet.tools.fix.recording import Call, Calls, Name, name_of, tracing
from nnvet.tools.fix.values import is_array

FINITE, BATCH, LENGTH, INDEPENDENT, HEEDED = "finite", "batch", "length", "independent", "heeded"
PER_SAMPLE = "per sample"
FRACTION = re.compile(r"-?\d*\.\d+(?:e[-+]?\d+)?")
# Two ways to write one computation differ by rounding in float32, and no more.
_ROUNDING = 1e-5
_MOST_INPUTS = 4  # such as tokens, a mask, positions and labels
_MOST_LENGTHS = 3  # enough for the height, width and depth of a volume


@dataclass
class Behaviour:
    printed: str
    is_finished: bool  # or it was still running well when its time was up
    digest: tuple[float, ...] = ()  # of its weights, or else of its other arrays
    unused: int | None = None  # parameters without a gradient, if any got one
    skips_code: bool = False  # that had run, such as the line that crashed
    resizes_data: bool = False  # that the model had been given
    holds: dict[tuple[str, int], bool] = field(default_factory=dict)  # by check and variant

    def gives_the_same(self, other: "Behaviour", noise: Collection[int]) -> bool:
        """`noise` numbers the printed lines that differ between two runs of the same code."""
        pairs = enumerate(zip(self.printed.splitlines(), other.printed.splitlines(), strict=False))
        steady = [pair for number, pair in pairs if number not in noise]
        has_digests = bool(self.digest and other.digest) and self.is_finished == other.is_finished
        if has_digests and not _are_close(self.digest, other.digest):
            return False
        is_known = has_digests or any(FRACTION.search(line) for line, _ in steady)
        return is_known and all(reads_the_same(*pair) for pair in steady)


def reads_the_same(one: str, other: str) -> bool:
    numbers = ([float(number) for number in FRACTION.findall(line)] for line in (one, other))
    return FRACTION.split(one) == FRACTION.split(other) and _are_close(*numbers)


def _are_close(one: Collection[float], other: Collection[float]) -> bool:
    pairs = zip(one, other, strict=True)
    return len(one) == len(other) and all(math.isclose(a, b, rel_tol=_ROUNDING) for a, b in pairs)


def differing_lines(one: str, other: str) -> set[int]:
    pairs = enumerate(zip(one.splitlines(), other.splitlines(), strict=False))
    return {number for number, pair in pairs if not reads_the_same(*pair)}


@dataclass
class Course:
    """How the script ran up to its crash, for an edited one to be held against."""

    seconds: float  # how long that one runs before it is taken to be well
    models: Sequence[Name] = ()  # the functions that take a batch, outermost first
    counter: tuple[EditSource, ...] = ()  # counts the statement that crashed
    count: int = 0
    called: Collection[Name] = ()
    data: Sequence[list[int]] = ()  # as in `Calls`
    is_eager: bool = False  # whether it ran `eagerly`


def examine(run: Callable[[], None], course: Course) -> Behaviour | None:
    """Run the whole script, then once more as far as its model. None if it fails."""
    seconds, calls = course.seconds, Calls(course.models)
    ended, weights, unused = _run_whole(calls.noting(run), seconds)
    if ended.error is not None:
        return None
    if ended.is_finished:  # so its rivals can, and are not to pass only because time is up
        course.seconds = max(seconds, 3 * ended.seconds)
    if ended.count < course.count or not calls.names.issuperset(course.called):
        return Behaviour(ended.printed, ended.is_finished, skips_code=True)
    variables = {k: v for k, v in vars(sys.modules["__main__"]).items() if not k.startswith("_")}
    results = weights or list(leaves(variables, is_array).values())
    digest = _digest(results) if ended.is_finished else ()
    behaviour = Behaviour(ended.printed, ended.is_finished, digest, unused)
    behaviour.resizes_data = any(a != b for a, b in zip(calls.data, course.data, strict=False))
    outputs = _vary(run, course.models, seconds, behaviour) if course.models else ()
    if not (weights and ended.is_finished):
        behaviour.digest += outputs
    is_finite = all(map(math.isfinite, digest)) and not re.search(r"\bnan\b", ended.printed)
    behaviour.holds[FINITE, 0] = is_finite
    return behaviour


def _run_whole(run: Callable[[], None], seconds: float) -> tuple[Ended, list[Any], int | None]:
    watching: Any = nullcontext(([], set()))
    if "torch" in sys.modules:
        from nnvet.adapters.torch.tools.usage import parameters_made

        watching = parameters_made()
    with watching as (made, used):
        ended = attempt(run, seconds)
    return ended, [made[place] for place in sorted(used)], len(made) - len(used) if used else None


def _on_host(array: Any) -> Array | None:
    """None for one that has no values, as while a function is being compiled."""
    with suppress(Exception):
        stored = next(filter(None, (one.to_stored(array) for one in imported_states().values())))
        return stored.as_numpy().astype(np.float64)
    return None


def _digest(arrays: Collection[Any]) -> tuple[float, ...]:
    """It ignores axes of length 1, but not the order of the values."""
    hosted = (array for array in map(_on_host, arrays) if array is not None)
    flat = (
        np.abs(np.nan_to_num(array.ravel(), nan=np.nan, posinf=0, neginf=0)) for array in hosted
    )
    return tuple(float(one @ (2 + np.sin(np.arange(one.size)))) for one in flat)


def _vary(
    run: Callable[[], None], models: Sequence[Name], seconds: float, behaviour: Behaviour
) -> tuple[float, ...]:
    """Fill in how the model takes other inputs than its first, and give its outputs' digest."""
    digest: tuple[float, ...] = ()
    left = list(models)

    def intercept(frame: FrameType, event: str, _: Any) -> None:
        nonlocal digest
        if left and name_of(frame.f_code) == left[0]:
            call, _ = Call(frame), left.pop(0)
            outputs = _outputs(call, {})
            # A step that gives only its loss says nothing of one sample. The model in it does.
            if left and outputs is not None and not any(one.shape for one in outputs):
                return
            if outputs is not None:
                digest = _digest(outputs)
                behaviour.holds.update(_checks(call))
            raise Interrupt

    def traced() -> None:
        with tracing(intercept):
            run()

    attempt(traced, seconds)
    return digest


def _outputs(call: Call, changed: dict[Any, Any]) -> list[Any] | None:
    reseed()
    try:
        return list(leaves(call(with_leaves(call.arguments, changed)), is_array).values())
    except Exception:
        return None


def _checks(call: Call) -> Iterator[tuple[tuple[str, int], bool]]:
    """They run in evaluation mode, since dropout and batch norm tie a sample to its batch."""
    for one in call.arguments.values():
        if getattr(one, "training", None) is True and hasattr(one, "eval"):
            one.eval()
    digest = _digest(_outputs(call, {}) or ())
    arrays = {path: one for path, one in leaves(call.arguments, is_array).items() if one.shape}
    first = next((one for one in arrays.values() if len(one.shape) > 1), None)
    if first is None or any(None in tuple(one.shape) for one in arrays.values()):
        return
    size = first.shape[0]
    batched = {path: one for path, one in arrays.items() if one.shape[0] == size}

    def with_rows(rows: Array) -> list[Any] | None:
        with suppress(Exception):  # not every framework's arrays take such an index
            return _outputs(call, {path: one[rows] for path, one in batched.items()})
        return None

    if not (given := with_rows(np.arange(size))):
        return
    for count in (size + 1, size - 1 if size > 2 else size + 2):
        yield (BATCH, count), with_rows(np.arange(count) % size) is not None
    lengths = {length for one in batched.values() for length in one.shape[1:] if length > 3}
    for length in sorted(lengths)[:_MOST_LENGTHS]:
        # By two, since a model may halve it.
        cut = {
            path: one[(slice(None), *(slice(n - 2 * (n == length)) for n in one.shape[1:]))]
            for path, one in batched.items()
        }
        yield (LENGTH, length), _outputs(call, cut) is not None
    for number, (path, one) in enumerate([*batched.items()][:_MOST_INPUTS] if digest else []):
        with suppress(Exception):
            outputs = _outputs(call, {path: one[np.roll(np.arange(size), 1)]})
            yield (HEEDED, number), outputs is None or not _are_close(_digest(outputs), digest)
    row, has_values = size // 2, any(_on_host(one) is not None for one in given)
    # Among copies of itself, and in a batch of another size, a sample gives what it gave.
    for variant, rows in enumerate((np.full(size, row), np.arange(2 * size) % size)):
        if size > 1 and has_values and (other := with_rows(rows)):
            pairs = [
                (a[row], b[row])
                for a, b in zip(map(_on_host, given), map(_on_host, other), strict=False)
                if a is not None and b is not None
                if a.shape[:1] == (size,) and b.shape == (len(rows), *a.shape[1:])
            ]
            are_kept = all(np.allclose(a, b, 1e-3, 1e-4, equal_nan=True) for a, b in pairs)
            yield (PER_SAMPLE, variant), bool(pairs)
            if pairs:
                yield (INDEPENDENT, variant), are_kept
