"""Confirms a broken symmetry, names the line, and verifies the fix."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nnvet.engine.capture import NothingToTestError
from nnvet.engine.subject import seeded
from nnvet.model.errors import InputError
from nnvet.model.findings import Report, Severity, Status
from nnvet.report.terminal import render
from nnvet.tools.equivariance.against import add_comparison
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.checklist import Examination
from nnvet.tools.equivariance.loading import built, subject_of
from nnvet.tools.equivariance.reading.model import Model, Read
from nnvet.tools.equivariance.repro import Repro
from nnvet.tools.equivariance.survey import survey
from nnvet.tools.equivariance.symmetry.description import (
    Custom,
    Pair,
    Words,
    group_named,
)

__all__ = ["assert_equivariant", "check_equivariance"]


def check_equivariance(
    model: Callable[..., Any],
    args: Any = None,
    *,
    group: str | Pair | None = None,
    inputs: Words = (),
    outputs: Words = (),
    against: Callable[..., Any] | None = None,
    repro: str | os.PathLike[str] | None = None,
) -> Report:
    """Test whether `model(*args)` follows `group`, and find the line where it stops doing so.

    Without `args`, `model` is a function that returns `(model, args)`. nnvet then sees the layers
    being built, and can name the line that built one. `against`, the model before a fix, is given
    in the same way. `group` is a name, or a pair of functions that transform the arguments and the
    result; without it, the report is a table of symmetries. `inputs` and `outputs` have a word for
    each; without them, nnvet works the words out.
    """
    if group is None and against:
        raise InputError("a comparison with the old model needs a group")
    named = group_named(group) if isinstance(group, str) else None
    build = model if args is None else None
    files = None if repro is None else Repro.checked(Path(repro), build, group)

    def model_of(given: Callable[..., Any]) -> Model:
        return Model(built(given) if args is None else subject_of(given, args))

    with seeded():  # an import on the way may draw numbers too
        new, old = model_of(model), against and model_of(against).subject
        try:
            if group is None:
                return examine(new, None, inputs, outputs)
            with _old_objects_frozen():
                examination = Examination(
                    new.read(named, inputs, outputs)
                    if named
                    else Read(Bench.of(new.subject, Custom(group, new.subject)))
                )
                report = examination.run()
        except NothingToTestError as error:
            raise InputError(str(error)) from error
        if old:
            add_comparison(report, old, examination.own)
    if files is not None:
        words = {"group": group, "inputs": inputs, "outputs": outputs}
        files.write(report, examination.faults, examination.own, **words)
    return report


def examine(model: Model, group: str | None, inputs: Words, outputs: Words) -> Report:
    with _old_objects_frozen():
        if group is None:
            return survey(model, inputs, outputs)
        return Examination(model.read(group_named(group), inputs, outputs)).run()


@contextmanager
def _old_objects_frozen() -> Iterator[None]:
    """Traces set off full collections, and each would walk all of the framework's objects."""
    if gc.get_freeze_count():  # the user's own freeze must outlast this one
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def assert_equivariant(
    model: Callable[..., Any],
    args: Any = None,
    *,
    group: str | Pair,
    inputs: Words = (),
    outputs: Words = (),
) -> None:
    """`check_equivariance` for a test: fails with the report, also if nothing could be shown."""
    __tracebackhide__ = True
    report = check_equivariance(model, args, group=group, inputs=inputs, outputs=outputs)
    passed = {check.name for check in report.checks if check.status is Status.PASSED}
    if report.reaches(Severity.WARNING) or passed.isdisjoint({"end-to-end", "varied-parameters"}):
        raise AssertionError(f"\n{render(report)}")
