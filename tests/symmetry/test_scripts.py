"""The model and its batch come from a training script, and no word is given."""

import importlib.util
import runpy
from contextlib import ExitStack
from functools import partial

import pytest
from harness.cases import PROGRAMS, Case, cases_in, watched
from harness.launch import forked

from nnvet.adapters import frameworks
from nnvet.adapters.calls import Calls
from nnvet.hooks.patches import Patches
from nnvet.model.record import Record
from nnvet.tools.equivariance import examine
from nnvet.tools.equivariance.choice import Models
from nnvet.tools.probe.base import Watched

SCRIPTS = PROGRAMS / "symmetry/scripts"
CASES = [case for case in cases_in("symmetry/scripts") if not case.backend]
TWO_MODELS = """\
import torch

trained, frozen = torch.nn.Conv1d(4, 4, 1, bias=False), torch.nn.Linear(3, 3)
optimizer = torch.optim.SGD(trained.parameters(), 0.1)
trained(torch.randn(2, 4, 3)).sum().backward()
optimizer.step()
frozen(torch.randn(5, 3))
"""


def examined(source, folder, group=None, inputs=(), outputs=(), model=None):
    """In the test's own process, which saves starting a framework in a sandbox."""
    (script := folder / "script.py").write_text(source)
    record, patches, hooks = Record(), Patches(), Patches()
    calls = Calls(record, lambda call: models.heard(call))
    models = Models(Watched(record, calls, patches, None))
    with ExitStack() as stack:
        stack.callback(patches.undo)
        frameworks.listen(calls, patches)
        try:
            calls.attach(models.hear_functions, hooks)
            runpy.run_path(str(script))
        finally:
            hooks.undo()
        with calls.unwatched():
            test = partial(examine, group=group, inputs=inputs, outputs=outputs)
            return models.examined(test, model)


def each(cases):
    def parameter(case):
        needs = case.field("needs")
        is_absent = bool(needs and not importlib.util.find_spec(needs))
        marks = [pytest.mark.skipif(is_absent, reason=f"{needs} is not installed")]
        marks += [pytest.mark.slow] * (case.file.parent.name in ("jax", "libraries"))
        return pytest.param(case, id=case.name, marks=marks)

    return pytest.mark.parametrize("case", list(map(parameter, cases)))


def group_of(case):
    return case.field("flags").removeprefix("--group ") or None


@each([case for case in CASES if case.field("expect")])
def test_fault_is_located(case, tmp_path):
    first = examined(case.faulty, tmp_path, group_of(case)).findings[0]

    assert (first.code, first.cause.line in case.cause_lines) == (case.field("expect"), True), first


@each(CASES)
def test_healthy_script_is_read_rightly_and_quiet(case, tmp_path):
    report = examined(case.healthy, tmp_path, group_of(case))

    words = {line.split()[1] for line in report.extras.get("reading", ())}
    assert report.findings == []
    assert words >= set(case.field("reads").split())
    assert all(check.status != "failed" for check in report.checks)


def test_with_no_group_a_table_says_what_the_model_lacks(tmp_path):
    report = examined((SCRIPTS / "point_net.py").read_text(), tmp_path)

    states = {name: row["model"] for name, row in report.extras["symmetries"].items()}
    assert states == {
        "rotations": "lacks",
        "translations": "has",  # its batch norm takes the mean off
        "mirrors": "lacks",
        "permutations": "has",
    }


def test_bias_comes_with_the_edit_that_drops_it(tmp_path):
    source = TWO_MODELS.replace("Conv1d(4, 4, 1, bias=False)", "Linear(4, 4)").replace(
        "(2, 4, 3)", "(2, 3, 4)"
    )

    (finding,) = examined(source, tmp_path, "O3").findings

    assert [edit.text for edit in finding.proposals[0].edits] == [
        "torch.nn.Linear(4, 4, bias=False)"
    ]


def test_trained_model_is_taken_unless_another_is_named(tmp_path):
    trained = examined(TWO_MODELS, tmp_path, "O3")
    named = examined(TWO_MODELS, tmp_path, "O3", model="Linear")

    assert "Conv1d" in trained.figures[0].lines[0] and trained.findings == []
    assert "Linear" in named.figures[0].lines[0] and named.findings[0].cause.line == 3


def test_one_word_is_corrected_and_the_others_are_still_read(tmp_path):
    source = (SCRIPTS / "force_field.py").read_text()

    report = examined(source, tmp_path, "SO3", inputs=["h=invariant"])

    assert {"--input batch.h=invariant", "--input batch.r=vector"} <= {*report.extras["reading"]}
    assert report.verdict == "not equivariant under SO3"


@pytest.mark.slow
class TestCommand:
    def test_endless_script_is_stopped_and_keeps_its_own_options_and_files(self, tmp_path):
        source = Case(SCRIPTS / "bias_that_training_moves.py").faulty
        source = source.replace("for _ in range(5)", "while True").replace(
            "torch.manual_seed(0)", "import sys; print(sys.argv[1:]); open('log', 'w')"
        )
        (tmp_path / "train.py").write_text(source)
        words = "--group E3 --seconds 1 --input pos=point train.py --input a b"

        result = forked("nnvet", "equivariance", *words.split(), folder=tmp_path)

        assert (result.status, result.stdout) == (1, "['--input', 'a', 'b']\n")
        assert "error[bias-on-vectors]" in result.stderr
        assert not (tmp_path / "log").exists()

    def test_keras_model_is_taken_from_fit(self, tmp_path):
        (case,) = cases_in("symmetry/scripts/keras")

        flags = case.field("flags").split()
        _, report = watched(case.faulty, tmp_path, *flags, env=case.env, command="equivariance")

        assert report["findings"][0]["cause"]["line"] in case.cause_lines
        assert f"--input {case.field('reads')}" in report["reading"]

    def test_probe_reports_a_symmetry_that_was_meant(self, tmp_path):
        case = Case(SCRIPTS / "bias_that_training_moves.py")

        _, report = watched(case.faulty, tmp_path, "--only", "symmetries", command="probe")

        assert [one["code"] for one in report["findings"]] == ["bias-on-vectors"]

    @pytest.mark.parametrize(
        ("words", "message"),
        [
            ("--group E3 empty.py", "the script called no model"),
            ("--group SU2 empty.py", "unknown group 'SU2'"),
            ("--group E3 --repro bug empty.py", "need FILE.py:BUILD"),
        ],
    )
    def test_what_cannot_be_tested_is_refused_with_its_cause(self, tmp_path, words, message):
        (tmp_path / "empty.py").write_text("")

        result = forked("nnvet", "equivariance", *words.split(), folder=tmp_path)

        assert result.status == 2 and message in " ".join(result.stderr.split())


CNN = """\
import torch
from torch import nn

first = nn.Conv2d(3, 4, 3, padding=1, padding_mode="{}")
second = nn.Conv2d(4, 4, 3, padding=1, padding_mode="{}")
nn.Sequential(first, nn.BatchNorm2d(4), nn.ReLU(), second)(torch.randn(16, 3, 12, 12))
"""


@pytest.mark.parametrize(
    ("modes", "shifts", "codes"),
    [
        (("zeros", "zeros"), "lacks", []),
        (("circular", "zeros"), "lacks", ["border-padding"]),
        (("circular", "circular"), "has", []),
    ],
)
def test_lacking_shifts_is_a_finding_only_beside_a_layer_that_wraps(tmp_path, modes, shifts, codes):
    report = examined(CNN.format(*modes), tmp_path)

    states = {name: row["model"] for name, row in report.extras["symmetries"].items()}
    assert states == {"quarter turns": "lacks", "flips": "lacks", "shifts": shifts}
    assert [finding.code for finding in report.findings] == codes
    assert all(one.proposals[0].edits[0].text == '"circular"' for one in report.findings)


@pytest.mark.slow
def test_graph_network_with_no_group_is_held_to_permutations_only(tmp_path):
    case = Case(SCRIPTS / "graph_classifier.py")

    faulty, healthy = (examined(source, tmp_path) for source in (case.faulty, case.healthy))

    assert [finding.code for finding in faulty.findings] == ["position-encoding"]
    assert healthy.findings == []
