"""An old model and a new one on the same transforms."""

import math

from nnvet.analysis.wording import counted
from nnvet.engine.subject import Subject
from nnvet.model.errors import InputError
from nnvet.model.figures import Table
from nnvet.model.findings import Check, Report, Severity, Status
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.faults import beyond_guards
from nnvet.tools.equivariance.precision import widened

TRANSFORMS = 100


def add_comparison(report: Report, before_fix: Subject, new: Bench) -> None:
    shapes = [[array.shape for array in one.inputs.values()] for one in (before_fix, new)]
    if shapes[0] != shapes[1]:
        raise InputError(f"the old model's inputs are {shapes[0]}, but the new one's {shapes[1]}")
    old, new = widened(Bench.of(before_fix, new.symmetry)), widened(new)
    rows, count = {}, 0
    for position, family in enumerate(new.families):
        transforms = new.transforms(family, len(range(position, TRANSFORMS, len(new.families))))
        count += len(transforms)
        rows[family] = [max(max(b.errors(t).values()) for t in transforms) for b in (old, new)]
    before, after = map(max, zip(*rows.values(), strict=True))
    improvement = before / after if after else math.inf if before else 1
    report.extras["against"] = {
        "transforms": count,
        "old": before,
        "new": after,
        "improvement": improvement,
    }
    cells = [(family, f"{one:.1e}", f"{other:.1e}") for family, (one, other) in rows.items()]
    title = f"Largest error over the same {counted(count, 'transform')}"
    report.figures.append(Table(title, ("", "old", "new"), cells))
    is_mended = after <= beyond_guards(new) and not report.reaches(Severity.ERROR)
    status = Status.PASSED if is_mended else Status.FAILED
    detail = f"from {before:.1e} to {after:.1e}, an improvement of {improvement:.2g} times"
    report.checks.append(Check("against-the-old-model", status, detail))
