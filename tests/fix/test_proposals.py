"""What a rule proposes mends its program. There is a program for each kind of edit."""

import json

import pytest
from harness.cases import PROGRAMS, Case, as_parameters, watched
from harness.launch import forked

APPLY_FIRST_PROPOSAL = """
import contextlib, json, pathlib, runpy
import nnvet
from nnvet.source.edits import edited

with contextlib.suppress(Exception), nnvet.watch() as report:
    runpy.run_path("script.py", run_name="__main__")
proposal = report.findings[0].proposals[0]
print(json.dumps(edited(pathlib.Path("script.py").read_text(), proposal.edits)))
"""
NAMES = {
    "shapes": """
        beams_leave_mask_behind beams_leave_state_behind decoder_without_output_padding
        embedding_into_conv float_class_labels gru_not_batch_first labels_in_a_column
        loader_leaves_one_sample loss_module_broadcasts norm_built_for_other_width
        one_hot_without_classes residual_without_padding schedule_without_unit_axes
        squeeze_before_loss tags_padded_with_minus_one too_few_classes two_views_one_set_of_labels
        """,
    "training": """
        accumulation_is_wiped attention_over_the_batch average_shares_its_tensors
        decay_stepped_per_batch encoder_is_detached heads_in_a_dict lightning_warm_up_per_epoch
        scored_with_dropout_on time_steps_viewed_as_batch zero_grad_once_an_epoch
        """,
    "jax": "dropped_step init_example key_per_epoch state_not_fed_back",
    "keras": """
        from_logits_missing one_hot_for_sparse rectified_regression softmax_one_unit
        stacked_recurrent
        """,
}
CASES = [
    Case(PROGRAMS / area / f"{name}.py", "torch" if area == "keras" else None)
    for area, names in NAMES.items()
    for name in names.split()
]


@pytest.mark.parametrize("case", as_parameters(CASES))
def test_the_first_proposal_mends_the_program(case, tmp_path):
    (tmp_path / "script.py").write_text(case.faulty)
    (tmp_path / "driver.py").write_text(APPLY_FIRST_PROPOSAL)
    proposed = forked("python", "driver.py", folder=tmp_path, source=case.source, env=case.env)
    assert proposed.status == 0, proposed.stderr

    result, report = watched(json.loads(proposed.stdout.splitlines()[-1]), tmp_path, env=case.env)

    assert (result.status, report["findings"]) == (0, []), result.stderr
