"""Outputs that would pass any test of symmetry, because they say nothing."""

from contextlib import suppress

from nnvet.analysis.distance import difference, size_of
from nnvet.analysis.irreps import split_blocks
from nnvet.analysis.trees import Path, path_text
from nnvet.engine.capture import UnavailableError
from nnvet.model.findings import Finding, Severity
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.rules import dead_tensor_product
from nnvet.tools.equivariance.rules.vacuous_test import constant_output
from nnvet.tools.equivariance.symmetry.words import ANY
from nnvet.tools.equivariance.variations import can_perturb, perturbed


def vacuous_outputs(bench: Bench) -> dict[Path, str]:
    """What is wrong with each such output."""
    found = {path: "all zero or not finite" for path in bench.outputs if _is_zero(bench, path)}
    if can_perturb(bench):
        moved = bench.symmetry.move_inputs(bench.transforms(bench.families[0], 1)[0], bench.inputs)
        others = [bench.run(moved), bench.run(perturbed(bench, 1, share=1))]
        for path, array in bench.outputs.items():
            if all(difference(array, other[path]) < bench.rounding / 100 for other in others):
                found.setdefault(path, "the same for every input")
    return found


def _is_zero(bench: Bench, path: Path) -> bool:
    return size_of(bench.outputs[path]) <= 1e-6 * bench.floor


def emptiness(bench: Bench, vacuous: dict[Path, str]) -> list[Finding]:
    """Findings about dead and constant outputs."""
    lasting, trained = vacuous, bench
    if vacuous:
        with suppress(UnavailableError):  # a last layer that starts at zero is common, and right
            lasting, trained = vacuous_outputs(bench.having(shaken=True)), bench.having(shaken=True)
    words = bench.symmetry.outputs
    has_zeros = any(
        _is_zero(trained, path)
        or not all(part.any() for part in split_blocks(word.blocks, trained.outputs[path]))
        for path, word in words.items()
        if word.blocks or word.kind.endswith("vector")
    )
    if dead := dead_tensor_product.find(trained.trace, has_zeros):
        return [dead]
    if not vacuous:
        return []
    runs = bench.contrast(bench.on(perturbed(bench, 1, share=1)))
    findings = []
    for path, why in vacuous.items():
        if words.get(path) == ANY and len(vacuous) < len(bench.outputs):
            continue  # nobody has said that it should vary
        is_acted_on = path in words and words[path].axes
        is_float = bench.outputs[path].dtype.kind == "f"
        matters = (
            path in lasting and is_float and (is_acted_on or len(lasting) == len(bench.outputs))
        )
        text = f"{path_text('output', path)} is {why}{'' if path in lasting else ' at the start'}"
        severity = Severity.WARNING if matters else Severity.NOTE
        findings.append(constant_output(text, runs.trace.outputs[path], runs, severity))
    return findings
