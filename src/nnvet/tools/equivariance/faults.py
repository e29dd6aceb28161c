"""From measured errors to findings: locate a fault, take it out, and look for the next."""

from collections.abc import Mapping
from dataclasses import dataclass

from nnvet.analysis.lineage import parents
from nnvet.analysis.trees import path_text
from nnvet.model.findings import Finding, Label, Severity
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.source.edits import propose, set_keyword
from nnvet.tools.equivariance.bench import Bench, Measurement
from nnvet.tools.equivariance.layers import Isolated, isolate
from nnvet.tools.equivariance.rules import broken_symmetry
from nnvet.tools.equivariance.rules._diagnosis import line_of
from nnvet.tools.equivariance.rules.patterns import diagnose
from nnvet.tools.equivariance.symmetry.blame import Blame, Search
from nnvet.tools.equivariance.symmetry.breach import Breach
from nnvet.tools.equivariance.symmetry.groups import Family
from nnvet.tools.equivariance.symmetry.natures import Nature
from nnvet.tools.equivariance.symmetry.walks import SLIGHT, public_layer

_MOST_ROUNDS = 6
_MOST_OPERANDS = 4


@dataclass(frozen=True)
class Fault:
    finding: Finding
    breach: Breach | None = None
    isolated: Isolated | None = None
    is_extra: bool = False  # see `Diagnosis`


def beyond_doubt(bench: Bench) -> float:
    """An error above this needs no intervention to show that it is not rounding."""
    return min(max(1e-4, 100 * bench.rounding), 0.25)


def beyond_guards(bench: Bench) -> float:
    """The same for the given inputs, which are not degenerate by nnvet's own doing.

    In float64, constants that were rounded to float32 leave about 2e-7, and guards less still.
    """
    return SLIGHT if bench.dtype == "float64" else beyond_doubt(bench)


def find_faults(bench: Bench, worst: Mapping[Family, Measurement]) -> list[Fault]:
    faults: dict[object, Fault] = {}
    previous = None
    for _ in range(_MOST_ROUNDS):
        fault = _first_fault(bench, worst)
        breach = fault.breach if fault else None
        if fault is None or (previous and not _stands_alone(fault, previous)):
            break
        cause = fault.finding.cause
        faults.setdefault(cause and (cause.file, cause.line), fault)
        if breach is None or breach.blame.repair is None:
            break
        previous = fault
        bench = bench.repaired(breach.blame.repair, breach.comparison.transform)
        try:
            worst = bench.worst(1 if len(bench.families) > 1 else 2)
        except Exception:  # the model need not survive an intervention
            break
        if max(one.error for one in worst.values()) < SLIGHT:
            break
    return sorted(faults.values(), key=lambda fault: fault.finding.severity is Severity.NOTE)


def _stands_alone(fault: Fault, removed: Fault) -> bool:
    """What breaks after a removal may only be missing the op that was taken out."""
    if fault.breach is None or fault.breach.blame.mistyped:
        return False
    return removed.is_extra or (fault.is_extra and fault.breach.blame.repaired_error is not None)


def _first_fault(bench: Bench, worst: Mapping[Family, Measurement]) -> Fault | None:
    failing = [one for one in worst.values() if one.error > bench.rounding]
    certain = [one for one in failing if one.error > beyond_guards(bench)]
    for measurement in certain or failing:
        try:
            bench.compare(measurement.transform)
        except Exception as error:
            why = f"the model could not be traced: {type(error).__name__}: {error}"
            return Fault(_unlocated(measurement, why)) if certain else None
        blame = Search(bench, measurement.transform, thorough=bool(certain)).blame()
        op = blame.value.op
        if op is None:
            why = "it is lost in code that nnvet cannot see into, or the description is wrong"
            return Fault(_unlocated(measurement, why)) if certain else None
        if certain or _is_real(blame, op, bench):
            shifted = worst.get(Family.TRANSLATION)
            translation = bench.compare(shifted.transform) if shifted in failing else None
            return _explain(Breach(blame, op, bench.symmetry.group, translation), bench)
    return None


def _is_real(blame: Blame, op: Op, bench: Bench) -> bool:
    """Small weights can shrink a fault to the size of rounding by the time it is output."""
    error = blame.comparison.error(blame.value)
    if blame.repaired_error is None:
        return error > max(100 * SLIGHT, beyond_doubt(bench)) and bench.dtype == "float64"
    if op.kind is Kind.CAST and op.site.direct and blame.value.dtype != bench.subject.dtype:
        return True
    return error > max(SLIGHT, 10 * bench.rounding)


def _unlocated(measurement: Measurement, why: str) -> Finding:
    error, transform = measurement
    return Finding(
        broken_symmetry.CODE,
        Severity.ERROR,
        f"the output is off by {error:.2g} under {transform.label}",
        fix="test the model's parts one by one",
        evidence={"error": error, "family": transform.family},
        notes=(f"no line is named: {why}",),
    )


def _explain(breach: Breach, bench: Bench) -> Fault:
    blame, comparison, diagnosis = breach.blame, breach.comparison, diagnose(breach)
    op, transform = diagnosis.op or breach.op, comparison.transform
    errors = bench.errors(transform)
    output = max(errors, key=errors.__getitem__)
    cause = diagnosis.cause or line_of(op, comparison.trace, diagnosis.in_settings)
    called = breach.op.site.span
    layer = public_layer(breach.op)
    module = layer.path if layer else ""
    operands = [_operand_text(value, breach) for value in parents(breach.value)[:_MOST_OPERANDS]]
    isolated = isolate(breach, bench)
    notes = [
        f"{path_text('output', output)} is off by {errors[output]:.2g} in {bench.dtype}, "
        f"under {transform.label}",
        f"op: {breach.op.name}({', '.join(operands)}){f' in {module}' if module else ''}",
    ]
    if blame.repair and blame.repaired_error is not None:
        notes.append(f"confirmed: {blame.repair.words}, the error is {blame.repaired_error:.2g}")
    if isolated:
        notes.append(
            f"alone, on its recorded inputs, {isolated.name} is off by {isolated.error:.2g}"
        )
    marks = [Label(called, "the symmetry is lost here")] if called else []
    last = comparison.trace.outputs[output].op
    built = breach.layer.built.span if breach.layer else None
    edit = set_keyword(built, *diagnosis.setting) if diagnosis.setting else None
    finding = Finding(
        diagnosis.code,
        diagnosis.severity,
        diagnosis.message,
        cause,
        called,
        diagnosis.fix,
        {
            "family": transform.family,
            "transform": transform.label,
            "error": errors[output],
            "op": breach.op.name,
            "operands": operands,
            "module": module,
            "repaired_error": blame.repaired_error,
            "error_alone": isolated and isolated.error,
        },
        (*marks, *diagnosis.labels),
        tuple(notes),
        proposals=propose(diagnosis.fix, edit),
        trail=(breach.op, last) if last else None,
    )
    return Fault(finding, breach, isolated, diagnosis.is_extra)


def _operand_text(value: Value, breach: Breach) -> str:
    nature = breach.nature(value)
    return f"{value.name or ('features' if nature is Nature.OTHER else nature)} {value.shape}"
