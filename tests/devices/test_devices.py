"""What follows from tensors that are not on the CPU."""

import json

import numpy as np
import pytest
from harness.cases import internal_failures
from safetensors.numpy import load_file

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name",
    ["large_batch", "late_gradient", "written_backward", "full_device", "late_score", "late_part"],
)
def test_nan_is_located_and_the_script_is_unchanged(name, on_device):
    result, report, lines = on_device.watched(name)

    assert not internal_failures(report)
    assert (report["findings"][0]["cause"] or {}).get("line") in lines, result.stderr
    assert result.stdout == on_device.plain(name).stdout


@pytest.mark.parametrize("name", ["bad_label", "bad_token"])
def test_index_out_of_range_is_located(name, on_device):
    result, report, lines = on_device.watched(name)

    assert (report["findings"][0]["cause"] or {}).get("line") in lines, result.stderr
    assert "device-side assert" in result.stderr
    assert not internal_failures(report)


@pytest.mark.parametrize("name", ["captured", "captured_late"])
def test_capture_of_a_graph_is_left_alone(name, on_device):
    result, report, _ = on_device.watched(name)

    assert (result.status, result.stdout, report["findings"]) == (0, "captured\n", [])
    assert not internal_failures(report)
    assert "captured graph" in result.stderr


def test_usual_steps_add_no_wait(on_device):
    result, report, _ = on_device.watched("waits")

    assert (report["findings"], internal_failures(report)) == ([], [])
    watched, plain = json.loads(result.stdout), json.loads(on_device.plain("waits").stdout)
    assert watched == plain


def test_weights_are_copied_only_where_the_device_has_had_room(on_device):
    result, report, _ = on_device.watched("heavy_weights")

    assert (report["findings"], internal_failures(report)) == ([], [])
    watched, plain = json.loads(result.stdout), json.loads(on_device.plain("heavy_weights").stdout)
    assert watched["peak"] < 1.1 * plain["peak"]
    assert watched["waits_with_room"] == plain["waits_with_room"]


def test_saved_step_has_the_last_good_weights(on_device, tmp_path):
    _, report, _ = on_device.watched("late_part")

    saved = load_file(tmp_path / report["findings"][0]["evidence"]["saved"])
    weights = [array for name, array in saved.items() if name.startswith("model_0/")]
    assert weights
    assert all(np.isfinite(array).all() for array in weights)


def test_steps_that_a_scaler_skips_are_no_fault(on_device):
    result, report, _ = on_device.watched("skipped_steps")

    assert (result.stdout, report["findings"], internal_failures(report)) == ("True\n", [], [])


@pytest.mark.parametrize(("fault", "mark"), [("crash", 0), ("value", 1), ("gradient", 2)])
def test_fault_in_a_replica_of_data_parallel_is_located(fault, mark, on_device):
    result, report, lines = on_device.watched("data_parallel", FAULT=fault)

    assert not internal_failures(report)
    causes = [(finding["cause"] or {}).get("line") for finding in report["findings"]]
    assert causes == [lines[mark]], result.stderr
    assert result.stdout == on_device.plain("data_parallel", FAULT=fault).stdout
