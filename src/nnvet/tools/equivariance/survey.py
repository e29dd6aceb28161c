"""With no group: which symmetries a model has, and which of the others its layers were made for."""

from dataclasses import replace

import numpy as np

from nnvet.analysis.irreps import parse_irreps
from nnvet.analysis.wording import listed
from nnvet.engine.capture import NothingToTestError
from nnvet.model.errors import InputError
from nnvet.model.figures import Table
from nnvet.model.findings import Report
from nnvet.model.kinds import Kind
from nnvet.tools.equivariance.bench import Bench
from nnvet.tools.equivariance.checklist import Examination
from nnvet.tools.equivariance.faults import Fault, beyond_guards, find_faults
from nnvet.tools.equivariance.precision import widened
from nnvet.tools.equivariance.reading.model import Model, Read
from nnvet.tools.equivariance.reading.uses import Uses
from nnvet.tools.equivariance.symmetry.description import Words
from nnvet.tools.equivariance.symmetry.groups import GROUPS, Family, Group
from nnvet.tools.equivariance.symmetry.walks import sound_from
from nnvet.tools.equivariance.system import WRAPPING
from nnvet.tools.equivariance.vacuity import vacuous_outputs

_ON_IMAGES = {Family.ROTATION: "quarter turns", Family.MIRROR: "flips"}


def survey(model: Model, inputs: Words = (), outputs: Words = ()) -> Report:
    report, rows = Report(title="Symmetries of the model"), []
    found: dict[str, list[str]] = {"has": [], "lacks": [], "not known": []}
    for read in _reads(model, inputs, outputs):
        bench, group = widened(read.bench), read.bench.symmetry.group
        worst, signs = bench.worst(2), _signs(bench, model.uses)
        is_empty = vacuous_outputs(bench).keys() == bench.outputs.keys()
        for family, measured in worst.items():
            name = _ON_IMAGES.get(family) if "image" in group.words else None
            holds = measured.error <= beyond_guards(bench)
            if family in signs and not holds:
                faults = find_faults(bench, {family: measured})
                signs = {f: s for f, s in signs.items() if f != family or not _is_chosen(faults)}
            state = "lacks" if not holds else "not known" if is_empty else "has"
            found[state].append(name := name or f"{family}s")
            rows.append((name, state, f"{measured.error:.1e}", signs.get(family, "")))
        report.figures += filter(None, [read.table])
        if signs:
            meant = replace(read.bench.symmetry, group=group.only(signs))  # type: ignore[type-var]
            _add(report, Examination(Read(read.bench.under(meant), gaps=read.gaps)).run())
    columns = ("symmetry", "the model", "error", "meant, as its layers show")
    report.figures.insert(0, Table("Symmetries", columns, rows))
    report.extras["symmetries"] = {row[0]: {"model": row[1], "meant": row[3]} for row in rows}
    report.verdict = "; ".join(f"{state}: {listed(one)}" for state, one in found.items() if one)
    return report


def _add(report: Report, examined: Report) -> None:
    known = {(finding.code, finding.cause) for finding in report.findings}
    report.findings += [one for one in examined.findings if (one.code, one.cause) not in known]
    group = examined.title.rpartition("under ")[2]
    report.checks += [replace(one, name=f"{group}: {one.name}") for one in examined.checks]
    report.figures += examined.figures if examined.findings else []


def _groups_for(uses: Uses) -> list[Group]:
    ops = uses.trace.ops.values()
    has_filters = any(op.kind is Kind.CONV and len(op.inputs[1].shape) == 4 for op in ops)
    shapes = [array.shape for array in uses.used.values() if array.dtype.kind == "f"]
    is_pictured = any(len(one) > 3 or (len(one) == 3 and min(one[1:]) > 3) for one in shapes)
    if has_filters and is_pictured:
        return [GROUPS["D4"], GROUPS["shift2d"]]
    is_flat = not any(3 in shape for shape in shapes) and (2,) in (shape[-1:] for shape in shapes)
    return [GROUPS["E2" if is_flat else "E3"], GROUPS["permutation"]]


def _reads(model: Model, inputs: Words, outputs: Words) -> list[Read]:
    """The user's words hold for the groups that they fit."""
    refusals: list[Exception] = []
    reads = []
    for group in (groups := _groups_for(model.uses)):
        for words in ((inputs, outputs), ((), ())):
            try:
                reads.append(model.read(group, *words))
                break
            except InputError as error:
                refusals.append(error)
            except NothingToTestError:
                break
    if len(refusals) >= len(groups):
        raise refusals[0]
    if not reads:
        raise NothingToTestError("no input holds vectors, a set or an image")
    return reads


def _signs(bench: Bench, uses: Uses) -> dict[Family, str]:
    """What shows of each family that it was meant."""
    families = bench.families
    if Family.PERMUTATION in families:
        # The nodes of one fixed graph, such as a road map, may each have weights of their own.
        is_varied = len(set(np.bincount(uses.graphs.owners))) > 1
        return {Family.PERMUTATION: "it takes graphs of several sizes"} if is_varied else {}
    if "image" in bench.symmetry.group.words:
        return {f: "a convolution keeps it" for f in families if _has_sound_layer(bench, f)}
    settings = (pair for call in uses.trace.calls for pair in call.component.settings.items())
    texts = (text for name, text in settings if name.startswith("irreps"))
    blocks = [block for text in texts for block in parse_irreps(str(text)) or () if block.degree]
    signs = dict.fromkeys([Family.ROTATION] * bool(blocks), "its layers declare irreps")
    if any(block.parity < 0 for block in blocks):
        signs[Family.MIRROR] = "its layers declare parities"
    if not signs and _has_sound_layer(bench, Family.ROTATION):
        signs[Family.ROTATION] = "a layer is given lengths, or whole vectors"
    # Many a point network takes differences in its first layers, and places in its last.
    if signs and Family.TRANSLATION in families and _has_sound_layer(bench, Family.TRANSLATION):
        signs[Family.TRANSLATION] = "a layer is given differences of positions"
    return signs


def _has_sound_layer(bench: Bench, family: Family) -> bool:
    """Whether weights meet what the group acts on, in a way that no weights could break."""
    runs = bench.compare(bench.transforms(family, 1)[0])
    words = bench.symmetry.inputs
    sound = sound_from((path for path, word in words.items() if word.axes), runs)
    layers = Uses(bench.inputs, runs.trace).layers_among(sound)
    if family is Family.TRANSLATION:
        return any(not runs.multiples(op.outputs[0]) for op in layers)
    if any(word.kind == "image" for word in words.values()):
        return any(op.kind is Kind.CONV and min(op.args.get("kernel") or (1,)) > 1 for op in layers)
    # Weights along time keep three channels apart as well, but take no lengths of them.
    return bool(layers) and any(not runs.moves(one) and np.any(one.array) for one in sound)


def _is_chosen(faults: list[Fault]) -> bool:
    """Whether the break is one that a model's author accepts knowingly."""
    breach, code = (faults[0].breach, faults[0].finding.code) if faults else (None, "")
    if breach is None:
        return True
    if breach.family is Family.PERMUTATION:  # a library's sort pooling or LSTM, or a root node
        return not breach.op.site.direct or breach.op.kind is Kind.INDEX or code == "tied-selection"
    is_boxed = any(op.name in WRAPPING for op in breach.comparison.trace.ops.values())
    return code != "border-padding" if breach.family is Family.SHIFT else is_boxed
