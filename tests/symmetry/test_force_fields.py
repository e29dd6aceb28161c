"""One line of a healthy force field is changed, and the law that it breaks names that line."""

import runpy

import pytest
from harness.cases import PROGRAMS

import nnvet

SOURCE = (PROGRAMS / "symmetry/scripts/force_field.py").read_text().partition("optimizer =")[0]
ATOMS = "atoms = self.read(x)[:, 0]"
BATCH_NORM = "nn.functional.batch_norm(x, torch.zeros(8), torch.ones(8), training=self.training)"
LAWS = (
    "forces-are-the-gradient",
    "lattice-vectors",
    "distant-systems-add-up",
    "continuous-at-the-cutoff",
    "graphs-stay-apart",
)


def examined(folder, old="", new=""):
    """The report, and the changed line."""
    assert old in SOURCE
    (file := folder / "field.py").write_text(SOURCE.replace(old, new))
    made = runpy.run_path(str(file))
    report = nnvet.check_equivariance(made["model"], (made["collate"]((5, 7, 4)),), group="E3")
    return report, SOURCE[: SOURCE.index(old)].count("\n") + 1


def test_healthy_field_passes_every_law_and_smaller_batches(tmp_path):
    report, _ = examined(tmp_path)

    passed = {check.name for check in report.checks if check.status == "passed"}
    assert report.findings == []
    assert passed >= {*LAWS, "several-batch-sizes"}


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        ("force-mismatch", "grad(e.sum(), r,", "grad(e.mean(), r,"),
        ("force-mismatch", '"e": e,', '"e": 2.5 * e + 1,'),
        ("force-mismatch", '"e": e,', '"e": e + e.square(),'),
        ("force-mismatch", "pi * d /", "pi * d.detach() /"),
        ("force-mismatch", '"f": -slope', '"f": slope * 1.0'),
        ("lattice-dependence", "r[i] + shift", "r[i] + 1e-3 * shift.detach()"),
        ("lattice-dependence", "r[i] + shift", "r[i]"),
        ("lattice-dependence", "r[i] + shift", "r[i] - shift"),
        ("graphs-interact", ATOMS, "atoms = self.read(x - x.mean(0))[:, 0]"),
        ("graphs-interact", ATOMS, "atoms = self.read(x * x.softmax(0))[:, 0]"),
        ("not-additive", "owner, atoms)", "owner, atoms) / owner.bincount()"),
        ("cutoff-jump", "0.5 + 0.5 * torch.cos(torch.pi * d / CUTOFF)", "d < 2"),
    ],
)
def test_broken_line_is_named(tmp_path, code, old, new):
    report, line = examined(tmp_path, old, new)

    first = report.findings[0]
    assert (first.code, first.cause and first.cause.line) == (code, line), report.findings
    assert first.severity != "note"


def test_forces_that_keep_no_graph_leave_no_doubt(tmp_path):
    report, _ = examined(tmp_path, ", create_graph=True", "")

    assert report.verdict == "equivariant under E3"


def test_either_of_two_minus_signs_may_be_the_wrong_one(tmp_path):
    report, line = examined(tmp_path, "grad(e.sum(), r,", "grad(-e.sum(), r,")

    (finding,) = report.findings
    assert finding.cause is None
    assert {suspect.span.line for suspect in finding.suspects} == {line, line + 1}
    assert [edit.text for edit in finding.proposals[0].edits] == ["slope"]


@pytest.mark.parametrize("new", ["d / (2 * CUTOFF)", "d * 0"])
def test_envelope_that_outlasts_the_neighbour_list_is_found(tmp_path, new):
    report, _ = examined(tmp_path, "d / CUTOFF", new)

    assert [finding.code for finding in report.findings] == ["cutoff-jump"]
    assert report.findings[0].suspects


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"f": -slope', '"f": torch.zeros_like(r).index_add(0, i, offset * envelope)'),
        (ATOMS, f"atoms = self.read({BATCH_NORM})[:, 0]"),
        ("self.radial(d) *", "self.radial(d).relu() *"),
        ("r[j] - r[i] + shift", "r[i] - r[j] - shift"),
    ],
    ids=["forces-of-their-own", "batch-norm", "kinks", "other-direction"],
)
def test_other_healthy_designs_are_quiet(tmp_path, old, new):
    assert examined(tmp_path, old, new)[0].findings == []
