"""What a rule proposes makes its program run."""

import runpy
from contextlib import suppress

import pytest
from harness.cases import PROGRAMS, Case

import nnvet
from nnvet.source.edits import edited


@pytest.mark.parametrize(
    "name",
    [
        "gru_not_batch_first",
        "labels_in_a_column",
        "embedding_into_conv",
        "float_class_labels",
        "loader_leaves_one_sample",
        "norm_built_for_other_width",
        "one_hot_without_classes",
        "schedule_without_unit_axes",
        "squeeze_before_loss",
        "too_few_classes",
    ],
)
def test_the_first_proposal_mends_the_program(name, tmp_path):
    source = Case(PROGRAMS / "shapes" / f"{name}.py").faulty
    faulty, mended = tmp_path / "faulty.py", tmp_path / "mended.py"
    faulty.write_text(source)
    with suppress(Exception), nnvet.watch() as report:
        runpy.run_path(str(faulty))

    mended.write_text(edited(source, report.findings[0].proposals[0].edits))

    runpy.run_path(str(mended))
