"""The fault programs and their twins, with the GPU as the default device."""

import re

import pytest
from harness.cases import cases_in, internal_failures, plain, watched

pytestmark = [pytest.mark.gpu, pytest.mark.slow]
OTHERS = re.compile(r"^(import|from) (keras|tensorflow|diffusers|transformers|lightning)", re.M)
CASES = [
    pytest.param(case, id=case.name)
    for case in cases_in("shapes", "numerics", "training", "jax")
    if not OTHERS.search(case.source)
]
# JAX takes the GPU by itself, and would take most of its memory.
ENV = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def on_gpu(source):
    default = "import torch; torch.set_default_device('cuda')"
    return re.sub(r"^import torch$", default, source, count=1, flags=re.M)


@pytest.mark.parametrize("case", CASES)
def test_twin_is_quiet_and_fault_is_located(case, tmp_path):
    flags, expected = case.field("flags").split(), plain(on_gpu(case.healthy), tmp_path, ENV)
    if expected.status:
        pytest.skip("the program is written for the CPU alone")
    result, report = watched(on_gpu(case.healthy), tmp_path, *flags, env=ENV)

    assert not internal_failures(report)
    assert (report["findings"], result.status) == ([], 0), result.stderr
    assert result.stdout == expected.stdout
    if code := case.field("expect"):
        result, report = watched(on_gpu(case.faulty), tmp_path, *flags, env=ENV)

        assert not internal_failures(report)
        assert [one["code"] for one in report["findings"]][:1] == [code], result.stderr
        line = (report["findings"][0]["cause"] or {}).get("line")
        assert line in (case.cause_lines or [None]), result.stderr
