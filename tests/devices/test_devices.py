"""What follows from tensors that are not on the CPU."""

import pytest
from harness.cases import internal_failures

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name", ["large_batch", "late_gradient", "written_backward", "full_device"]
)
def test_nan_is_located_and_the_script_is_unchanged(name, on_device):
    result, report, lines = on_device.watched(name)

    assert not internal_failures(report)
    assert (report["findings"][0]["cause"] or {}).get("line") in lines, result.stderr
    assert result.stdout == on_device.plain(name).stdout
