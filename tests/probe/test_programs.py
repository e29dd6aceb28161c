"""`nnvet probe` locates every fault program, and leaves every healthy one in peace."""

import pytest
from harness.cases import as_parameters, assert_located, cases_in, internal_failures, watched

CASES = cases_in("probe")


def probed(source, case, folder):
    return watched(source, folder, *case.field("flags").split(), env=case.env, command="probe")


@pytest.mark.parametrize("case", as_parameters(case for case in CASES if case.field("expect")))
def test_fault_is_located(case, tmp_path):
    result, report = probed(case.faulty, case, tmp_path)

    assert_located(case, result, report)


@pytest.mark.parametrize("case", as_parameters(CASES))
def test_healthy_program_is_quiet(case, tmp_path):
    result, report = probed(case.healthy, case, tmp_path)

    assert not internal_failures(report)
    assert report["findings"] == [], result.stderr
    assert result.status == 0, result.stderr
