"""A finding rests on what ran, so other names, aliases and equal calls change nothing."""

import pytest
from harness.cases import PROGRAMS, Case, internal_failures, watched
from harness.respelling import respelled

# Those whose rules read the source.
SAMPLE = """
    shapes/codes_from_a_helper shapes/loader_leaves_one_sample shapes/batch_setting_in_view
    shapes/float32_table_in_bfloat16_model shapes/positions_run_out shapes/scale_left_on_the_cpu
    shapes/squeeze_before_list shapes/squeeze_of_one_sequence shapes/state_for_a_full_batch
    shapes/samples_through_a_helper shapes/numpy_schedule_promotes shapes/beams_leave_mask_behind
    numerics/gap_beside_a_harmless_warning numerics/numpy_warns_in_a_helper
    numerics/numpy_standardises_constant_column
    training/baseline_scored_before_training training/encoder_left_under_no_grad
    training/history_keeps_graphs training/hook_keeps_graphs training/dropout_ignores_the_mode
    training/workers_share_a_generator training/zero_grad_once_an_epoch training/heads_in_a_dict
    training/warm_up_stepped_per_epoch jax/dropped_helper jax/dropped_jitted
"""


@pytest.mark.parametrize("name", SAMPLE.split())
def test_respelled_program_has_the_same_finding(name, tmp_path):
    case = Case(PROGRAMS / f"{name}.py")
    source = respelled(case.faulty)
    result, report = watched(source, tmp_path, *case.field("flags").split())

    assert "q0_" in source
    assert not internal_failures(report)
    assert [one["code"] for one in report["findings"]][:1] == [case.field("expect")], result.stderr
    assert report["findings"][0]["cause"]["line"] in case.cause_lines, result.stderr
