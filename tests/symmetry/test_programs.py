"""Every broken symmetry is located and named, and its fix brings the error down to noise."""

import pytest
from harness.cases import cases_in
from harness.symmetry import examined

CASES = [case for case in cases_in("symmetry") if "scripts" not in case.file.parts]


def each(cases):
    def parameter(case):
        is_pytorch = case.file.parent.name == "symmetry"
        return pytest.param(case, id=case.name, marks=[] if is_pytorch else [pytest.mark.slow])

    return pytest.mark.parametrize("case", list(map(parameter, cases)))


@each([case for case in CASES if case.field("expect")])
def test_fault_is_located(case, tmp_path):
    result = examined(case.faulty, tmp_path, case.field("flags"), case.env)

    assert [one["code"] for one in result.findings] == case.field("expect").split(), result.text
    assert all(one["cause"]["line"] in case.cause_lines for one in result.findings), result.text
    assert all(one["fix"] for one in result.findings)
    assert case.field("mentions") in result.findings[0]["message"]


@each(CASES)
def test_healthy_program_passes(case, tmp_path):
    result = examined(case.healthy, tmp_path, case.field("flags"), case.env)

    assert result.findings == [], result.text
    assert result.statuses["end-to-end"] == result.statuses["layer-by-layer"] == "passed"
    assert "failed" not in result.statuses.values(), result.text
    noise = 1e-5 if "the model ran in float32 only" in result.text else 1e-6
    assert max(result.report["equivariance"]["errors"].values()) < noise
