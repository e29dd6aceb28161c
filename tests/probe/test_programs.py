"""`nnvet probe` locates every fault program, and leaves every healthy one in peace."""

import pytest
from harness.cases import as_parameters, cases_in, internal_failures, watched

CASES = cases_in("probe")


def probed(source, case, folder):
    return watched(source, folder, *case.field("flags").split(), env=case.env, command="probe")


@pytest.mark.parametrize("case", as_parameters(case for case in CASES if case.field("expect")))
def test_fault_is_located(case, tmp_path):
    result, report = probed(case.faulty, case, tmp_path)

    assert not internal_failures(report)
    assert [f["code"] for f in report["findings"]][:1] == [case.field("expect")], result.stderr
    first, *others = report["findings"]
    assert (first["cause"] or {}).get("line") in (case.cause_lines or [None]), result.stderr
    for words in filter(None, case.field("mentions").split("; ")):
        assert words in first["message"]
    assert first["fix"]
    assert not [other for other in others if other["severity"] != "note"], result.stderr


@pytest.mark.parametrize("case", as_parameters(CASES))
def test_healthy_program_is_quiet(case, tmp_path):
    result, report = probed(case.healthy, case, tmp_path)

    assert not internal_failures(report)
    assert report["findings"] == [], result.stderr
    assert result.status == 0, result.stderr
