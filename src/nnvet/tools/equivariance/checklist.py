"""The whole examination of one model: confirm, locate, and go through the checklist."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

import numpy as np

from nnvet.analysis.wording import counted, listed
from nnvet.engine.capture import NothingToTestError, UnavailableError
from nnvet.engine.trace import Trace
from nnvet.model.errors import InputError
from nnvet.model.findings import Check, Finding, Report, Severity, Status
from nnvet.tools.equivariance import figures, variations
from nnvet.tools.equivariance.bench import Bench, worst_of
from nnvet.tools.equivariance.faults import Fault, beyond_doubt, beyond_guards, find_faults
from nnvet.tools.equivariance.gradients import gradient_error, lacks_gradient
from nnvet.tools.equivariance.layers import rows_of, table_of
from nnvet.tools.equivariance.precision import rounding_fault, widened
from nnvet.tools.equivariance.reading.model import Read
from nnvet.tools.equivariance.reading.uses import Uses
from nnvet.tools.equivariance.rules import (
    cutoff_jump,
    force_mismatch,
    graphs_interact,
    lattice_dependence,
    not_additive,
    tied_selection,
)
from nnvet.tools.equivariance.rules.gradient_symmetry import broken_gradient
from nnvet.tools.equivariance.rules.singular_point import nan_output, non_finite_gradient
from nnvet.tools.equivariance.symmetry.groups import SWEEP, Family, Group
from nnvet.tools.equivariance.system import System
from nnvet.tools.equivariance.vacuity import emptiness, vacuous_outputs

Answer = tuple[bool, str]  # whether a check passed, and its figures

_FIRST_TRANSFORMS = 3
_RANGE = {Family.ROTATION: SWEEP + 3, Family.SHIFT: 12, Family.PERMUTATION: 12}
_OTHER_RANGES = 4
_FIRST_LINES = ("end-to-end", "layer-by-layer")
_LAWS = {
    "forces-are-the-gradient": force_mismatch.check,
    "lattice-vectors": lattice_dependence.check,
    "distant-systems-add-up": not_additive.check,
    "continuous-at-the-cutoff": cutoff_jump.check,
}


class Examination:
    def __init__(self, read: Read) -> None:
        self._read = read
        self.own = own = read.bench  # the model as it was given
        self.bench = widened(own)
        self.report = Report(title=f"Equivariance under {own.symmetry.group.name}")
        self.faults: list[Fault] = []
        self._singular: list[Finding] = []  # these say nothing of the symmetry itself
        self._undone: list[str] = []  # checks that apply to the model, but could not run
        try:
            self._worst = self.bench.worst(_FIRST_TRANSFORMS)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise InputError(f"the test failed on a transformed input: {reason}") from error
        self._vacuous = vacuous_outputs(self.bench)

    def run(self) -> Report:
        report = self.report
        self.faults = find_faults(self.bench, self._worst)
        self._check("whole-range-of-transforms", self._range)
        self._check("float32-and-float64", self._precision)
        self._check("gradients", self._gradients)
        report.verdict = f"not known to be equivariant under {self.bench.symmetry.group.name}"
        self._check("end-to-end", self._end_to_end)
        for name, variants in variations.CHECKS.items():
            self._check(name, partial(self._vary, variants))
        self._check("layer-by-layer", self._layers)
        report.checks.sort(key=lambda check: check.name not in _FIRST_LINES)
        if any(np.isnan(array).any() for array in self.bench.outputs.values()):
            self._check("finite-outputs", self._finite)
        report.findings = [*(fault.finding for fault in self.faults), *self._singular]
        if not self._is_broken:
            with self._shield("vacuity"):
                report.findings += emptiness(self.bench, self._vacuous)
        self._add_reading()
        self._check_laws()
        report.findings.sort(key=lambda finding: list(Severity).index(finding.severity))
        if report.checks[0].name == "end-to-end" and report.checks[0].status is Status.PASSED:
            report.verdict = self._doubt() or report.verdict
        return report

    def _add_reading(self) -> None:
        read, report = self._read, self.report
        report.checks += read.gaps
        if read.table is None:
            return
        report.figures.insert(0, read.table)
        report.extras["reading"] = [" ".join(row[:2]) for row in read.table.rows]
        words = listed(row[1] for row in read.table.rows if not row[1].endswith("=invariant"))
        how = "no reading holds; this one holds furthest" if read.has_rivals else "read as"
        for fault in self.faults:
            fault.finding.notes += (f"{how}: {words}",)

    def _check_laws(self) -> None:
        """Those of force fields and of batches of graphs, for a model that may be one."""
        words = self.bench.symmetry.inputs.values()
        laws = dict(_LAWS if any(word.text == "point" for word in words) else ())
        if Uses(self.bench.inputs, Trace()).graphs.count > 1 and words:
            laws["graphs-stay-apart"] = graphs_interact.check
        system = cache(lambda: System(self.bench))

        def answer(law: Callable[[System], Finding | str]) -> Answer:
            if self._is_broken:
                raise NothingToTestError("the broken symmetry would account for a failure")
            if isinstance(found := law(system()), str):
                return True, found
            self.report.findings.append(found)
            return False, found.message

        for name, law in laws.items():
            self._check(name, partial(answer, law))

    def _doubt(self) -> str:
        """The verdict, if the outputs follow the group and yet not all is well."""
        failed = [check.name for check in self.report.checks if check.status is Status.FAILED]
        if failed:
            reason = f"{listed(failed)} failed"
        elif self.report.reaches(Severity.WARNING):
            reason = "see the findings"
        elif self._undone:
            reason = f"{listed(self._undone)} could not be checked"
        else:
            return ""
        group = self.bench.symmetry.group.name
        return f"not confirmed: the given input's output follows {group}, but {reason}"

    @property
    def _is_broken(self) -> bool:
        return any(fault.finding.severity is not Severity.NOTE for fault in self.faults)

    @property
    def _largest(self) -> float:
        return max(one.error for one in self._worst.values())

    @property
    def _limit(self) -> float:
        """Errors above this count as failures; small ones only if they were traced to a fault."""
        found = [f.finding.evidence["error"] for f in self.faults if f.breach and self._is_broken]
        is_off = self._largest > beyond_guards(self.bench)
        tolerated = beyond_guards(self.bench) if is_off else beyond_doubt(self.bench)
        return min([tolerated, *(error / 30 for error in found)])

    @contextmanager
    def _shield(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # A second device is an extra, which most machines and frameworks do not offer.
            if not isinstance(error, NothingToTestError) and name != "cpu-and-gpu":
                self._undone.append(name)
            known = isinstance(error, UnavailableError)
            detail = str(error) if known else f"a run raised {type(error).__name__}: {error}"
            self.report.checks.append(Check(name, Status.NOT_CHECKED, detail.splitlines()[0]))

    def _check(self, name: str, check: Callable[[], Answer]) -> None:
        with self._shield(name):
            passed, detail = check()
            if passed and name != "varied-parameters":
                self._require_substance()
            self.report.checks.append(
                Check(name, Status.PASSED if passed else Status.FAILED, detail)
            )

    def _require_substance(self) -> None:
        if len(self._vacuous) == len(self.bench.outputs):
            raise UnavailableError("the output never changes")

    def _holds(self, error: float) -> bool:
        if error > self._limit and not self._is_broken:
            raise UnavailableError("the model draws random numbers")
        return error <= self._limit

    def _end_to_end(self) -> Answer:
        group, errors = self.bench.symmetry.group, {f: m.error for f, m in self._worst.items()}
        self.report.extras["equivariance"] = {"group": group.name, "errors": errors}
        broken = [family for family, error in errors.items() if not self._holds(error)]
        if not broken:
            self._require_substance()
        self.report.verdict = _verdict(group, broken)
        detail = ", ".join(f"{family} {error:.1e}" for family, error in errors.items())
        return not broken, f"{detail} in {self.bench.dtype}"

    def _range(self) -> Answer:
        bench = self.bench
        measured = {f: bench.measure(f, _RANGE.get(f, _OTHER_RANGES)) for f in bench.families}
        self._worst = {family: worst_of(ones) for family, ones in measured.items()}
        self.report.figures += figures.by_angle(measured.get(Family.ROTATION, []))
        if self._largest > beyond_guards(bench) and not self.faults:
            self.faults = find_faults(bench, self._worst)
        count = counted(sum(map(len, measured.values())), "transform")
        return self._holds(self._largest), f"at most {self._largest:.1e} over {count}"

    def _precision(self) -> Answer:
        own, wide = self.own, self.bench
        self._require_substance()
        errors = {
            (transform, path): error
            for family in own.families
            for transform in own.transforms(family, 2)
            for path, error in own.errors(transform).items()
            if path not in self._vacuous
        }
        worst = max(errors, key=errors.__getitem__)
        detail = f"{errors[worst]:.1e} in {own.dtype}, {self._largest:.1e} in float64"
        is_exact = self._holds(self._largest)
        if is_exact and own is not wide and (finding := rounding_fault(own, wide, *worst)):
            self.faults.append(Fault(finding))
            return False, detail
        if own.dtype == wide.dtype:
            reason = NothingToTestError if own.dtype == "float64" else UnavailableError
            raise reason(f"the model ran in {own.dtype} only")
        return is_exact, detail

    def _finite(self) -> Answer:
        finding = nan_output(self.bench.trace)
        if finding is None:
            raise UnavailableError("the output holds a NaN that no op was seen to make")
        self._singular.append(finding)
        return False, "the output holds NaN"

    def _gradients(self) -> Answer:
        # At a tie or a kink, which given inputs may sit on, any subgradient is right.
        bench = self.bench.on(variations.perturbed(self.bench, 1))
        if singular := next(filter(lacks_gradient, (self.bench, bench)), None):
            self._singular.append(non_finite_gradient(singular.trace))
            return False, "they are not finite"
        error, transform = gradient_error(bench)
        passed = error <= min(10 * beyond_doubt(bench), 0.5)
        if not (passed or self.faults) and max(bench.errors(transform).values()) < self._limit:
            self.faults.append(Fault(broken_gradient(error, bench.compare(transform))))
            return False, f"at most {error:.1e}"
        if not (passed or self._is_broken):
            raise UnavailableError("the outputs differ too, by chance or on other inputs")
        return passed, f"at most {error:.1e}"

    def _vary(self, variants: variations.Variants) -> Answer:
        errors: dict[str, float] = {}
        failure: Exception = UnavailableError("no variant could be judged")
        for words, bench in variants(self.bench):
            try:
                errors[words] = max(self._variant(words, bench), errors.get(words, 0))
            except Exception as error:  # the model need not accept every variant
                failure = error
        if not errors:
            raise failure
        largest = max(errors.values())
        return largest <= self._limit, f"at most {largest:.1e} {listed(errors)}"

    def _variant(self, words: str, bench: Bench) -> float:
        """The variant's error. Where it is the first to fail, the fault is located there."""
        ranks = [[array.ndim for array in one.outputs.values()] for one in (bench, self.bench)]
        if not all(np.isfinite(array).all() for array in bench.outputs.values()):
            raise UnavailableError(f"the output is not finite {words}")
        if ranks[0] != ranks[1]:
            raise NothingToTestError(f"the output has other axes {words}")
        worst = bench.worst(1 if len(bench.families) > 1 else 2)
        error = max(one.error for one in worst.values())
        if error <= beyond_doubt(bench) or self._is_broken:
            return error
        faults = find_faults(bench, worst)
        is_invented = bench.inputs is not self.bench.inputs
        if is_invented and faults[0].finding.code == tied_selection.CODE:
            faults, severity = faults[:1], Severity.NOTE  # real inputs may never have ties
        elif is_invented and variations.is_singular(bench, words, error):
            raise NothingToTestError(f"the model is at a singular point {words}")
        elif faults[0].finding.severity is Severity.NOTE:
            raise UnavailableError(f"the model draws random numbers {words}")
        else:
            severity = Severity.WARNING
        for fault in faults:
            fault.finding.message += f" (seen only {words})"
            if fault.finding.severity is Severity.ERROR:
                fault.finding.severity = severity
        known = {fault.finding.cause for fault in self.faults if severity is Severity.NOTE}
        self.faults += [fault for fault in faults if fault.finding.cause not in known]
        return error

    def _layers(self) -> Answer:
        serious = (one for one in self.faults if one.finding.severity is not Severity.NOTE)
        breach = next((fault.breach for fault in serious), None)
        transforms = (one.transform for one in self._worst.values())
        comparisons = [breach.comparison] if breach else list(map(self.bench.compare, transforms))
        rows = rows_of(comparisons)
        self.report.extras["equivariance"]["layers"] = [
            {"layer": row.layer, "line": row.line, "op": row.ops[-1].name, "error": row.error}
            for row in rows
        ]
        sound = sum(row.error <= 10 * comparisons[0].tolerance for row in rows)
        detail = f"the symmetry holds after {sound} of {counted(len(rows), 'step')}"
        if breach:
            self.report.figures.append(table_of(rows, breach.op))
            self.report.figures += figures.of_breach(breach, self.bench)
            return False, detail
        if self._largest > self._limit:
            raise UnavailableError("the failure could not be tied to a step")
        return True, detail + ", and later steps make up for the rest" * (sound < len(rows))


def _verdict(group: Group, broken: list[Family]) -> str:
    held = [family for family in group.samplers if family not in broken]
    if broken == [Family.MIRROR]:
        rest = "C4" if group.name == "D4" else f"S{group.name[0]}({group.dimensions})"
        return f"equivariant under {rest}, not under mirrors"
    if broken and held:
        words = (listed(f"{family}s" for family in part) for part in (held, broken))
        return "equivariant under {}, not under {}".format(*words)
    return f"{'not ' * bool(broken)}equivariant under {group.name}"
