"""Every fault program is located, and every healthy one is left in peace."""

import pytest
from harness.cases import as_parameters, cases_in, internal_failures, plain, watched

AREAS = ("shapes", "numerics", "training", "stacks", "distributed", "jax", "keras", "tf")
CASES = cases_in(*AREAS)


@pytest.mark.parametrize("case", as_parameters(case for case in CASES if case.field("expect")))
def test_fault_is_located(case, tmp_path):
    result, report = watched(case.faulty, tmp_path, *case.field("flags").split(), env=case.env)

    assert not internal_failures(report)
    assert [f["code"] for f in report["findings"]][:1] == [case.field("expect")], result.stderr
    first, *others = report["findings"]
    assert (first["cause"] or {}).get("line") in (case.cause_lines or [None]), result.stderr
    for words in filter(None, case.field("mentions").split("; ")):
        assert words in first["message"]
    assert first["fix"]
    assert not [other for other in others if other["severity"] != "note"], result.stderr


@pytest.mark.parametrize("case", as_parameters(CASES))
def test_healthy_program_is_quiet_and_unchanged(case, tmp_path):
    result, report = watched(case.healthy, tmp_path, *case.field("flags").split(), env=case.env)

    assert not internal_failures(report)
    assert report["findings"] == [], result.stderr
    assert result.status == 0, result.stderr
    assert result.stdout == plain(case.healthy, tmp_path, case.env).stdout
