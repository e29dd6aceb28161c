"""The forces are not minus the gradient of the energy."""

import math

from nnvet.analysis.lineage import ops_behind
from nnvet.analysis.trees import path_text
from nnvet.engine.capture import NothingToTestError
from nnvet.model.findings import Finding, Proposal, Severity, Suspect
from nnvet.model.graph import Op
from nnvet.model.kinds import Kind
from nnvet.source.edits import propose, replace, source_of, wrap
from nnvet.tools.equivariance.system import SLOPES_AGREE, Forces, System


def check(system: System) -> Finding | str:
    forces = system.forces
    if forces is None:
        raise NothingToTestError("no output is taken as the gradient of another")
    if forces.error < SLOPES_AGREE:
        return f"off by {forces.error:.1e}, against finite differences"
    name, energy = (path_text("output", path) for path in (forces.output, forces.energy))
    proposals: tuple[Proposal, ...] = ()
    if abs(forces.factor + 1) < SLOPES_AGREE:
        how, fix = "the gradient of {} itself, and so points uphill", "negate the gradient, once"
        ops = ops_behind(system.trace.outputs[forces.output])
        signs = [op for op in ops if op.name == "grad" or _is_scaling(op, system, forces)]
        causes = [*(signs or ops)[-1:], *(op for op in _apart(system, forces) if op.name == "neg")]
        if (span := causes[0].site.span) and causes[0].name != "grad":
            text = source_of(span)
            edit = (
                replace(span, text[1:])
                if causes[0].name == "neg" and text[0] == "-"
                else wrap(span, "-{}")
            )
            proposals = propose("forces point downhill", edit)
    else:
        is_multiple = not math.isnan(forces.factor)
        how = f"{forces.factor:.3g} times" if is_multiple else "not"
        how += " minus the gradient of {}"
        fix = "differentiate the very energy that is returned, with nothing detached on the way"
        causes = _differences(system, forces, is_multiple)
    spans = list(dict.fromkeys(span for op in causes if (span := op.site.span)))
    is_single = len({(span.file, span.line) for span in spans}) == 1
    return Finding(
        "force-mismatch",
        Severity.ERROR,
        f"{name} is {how.format(energy)}",
        spans[0] if is_single else None,
        fix=fix,
        evidence={"error": forces.error},
        notes=(f"against finite differences of the energy, it is off by {forces.error:.2g}",),
        suspects=tuple(Suspect(span, "only one of the two goes through this") for span in spans),
        proposals=proposals,
    )


def _is_scaling(op: Op, system: System, forces: Forces) -> bool:
    """Of the whole gradient, once it has been taken."""
    output = system.trace.outputs[forces.output]
    is_whole = op.kind is Kind.ELEMENTWISE and op.outputs[0].shape == output.shape
    is_after = any(one.name == "grad" or one.forward for one in ops_behind(*op.inputs))
    return is_whole and op.forward is None and is_after


def _apart(system: System, forces: Forces) -> list[Op]:
    """The ops behind the energy that is returned, or the one that is differentiated, not both."""
    energy = system.trace.outputs[forces.energy]
    source = system.differentiated(forces.energy, forces.output) or energy
    return sorted({*ops_behind(energy)} ^ {*ops_behind(source)}, key=lambda op: op.number)


def _differences(system: System, forces: Forces, is_multiple: bool) -> list[Op]:
    """A cut in the gradient's path, or else the arithmetic that only one of the two has had."""
    energy, output = (system.trace.outputs[path] for path in (forces.energy, forces.output))
    source = system.differentiated(forces.energy, forces.output) or energy
    # A leaf that is made of the positions is what the gradient is taken for.
    cuts = [op for op in ops_behind(source) if op.name == "detach" and system.placed(op)]
    if cuts := [op for op in cuts if op.inputs[0].op or len(cuts) > 1][-1:] * (not is_multiple):
        return cuts
    names = ("mul", "div", "mean") if is_multiple else ("mul", "div", "mean", "add", "sub")
    own = [op for op in _apart(system, forces) if op.name in names and system.placed(op)]
    later = [
        op for op in ops_behind(output) if _is_scaling(op, system, forces) and op.name != "neg"
    ]
    return own[-1:] or later
