"""Every fault program is located, and every healthy one is left in peace."""

import pytest
from harness.cases import as_parameters, assert_located, cases_in, internal_failures, plain, watched

AREAS = ("shapes", "numerics", "training", "stacks", "distributed", "jax", "keras", "tf")
CASES = cases_in(*AREAS)


@pytest.mark.parametrize("case", as_parameters(case for case in CASES if case.field("expect")))
def test_fault_is_located(case, tmp_path):
    result, report = watched(case.faulty, tmp_path, *case.field("flags").split(), env=case.env)

    assert_located(case, result, report)


@pytest.mark.parametrize("case", as_parameters(CASES))
def test_healthy_program_is_quiet_and_unchanged(case, tmp_path):
    result, report = watched(case.healthy, tmp_path, *case.field("flags").split(), env=case.env)

    assert not internal_failures(report)
    assert report["findings"] == [], result.stderr
    assert result.status == 0, result.stderr
    assert result.printed == plain(case.healthy, tmp_path, case.env).printed
