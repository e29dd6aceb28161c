"""The closing line reads as a pass only if every check that applies has passed."""

import pytest
import torch

import nnvet

VECTORS = {"group": "O3", "inputs": "vector", "outputs": "vector"}
GAIN = torch.tensor(2.0, requires_grad=True)


def by_length(v):
    return v * v.square().sum(-1, keepdim=True).sqrt()


@pytest.mark.parametrize(
    ("model", "first_row", "ending"),
    [
        (by_length, 0.0, "but gradients failed"),
        (lambda v: GAIN * v.detach(), 1.0, "but gradients could not be checked"),
    ],
)
def test_a_check_that_failed_or_could_not_run_is_in_the_verdict(model, first_row, ending):
    v = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
    v[0] *= first_row

    verdict = nnvet.check_equivariance(model, v, **VECTORS).verdict

    assert verdict.startswith("not confirmed")
    assert verdict.endswith(ending)


def test_checks_that_do_not_apply_leave_no_doubt():
    report = nnvet.check_equivariance(by_length, torch.eye(3) + 0.5, **VECTORS)

    assert report.verdict == "equivariant under O3"


@pytest.mark.parametrize(("bias", "is_found"), [(3e-5, True), (2e-7, False)])
def test_small_error_in_float64_is_told_from_float32_constants(bias, is_found):
    v = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))

    report = nnvet.check_equivariance(lambda v: v + bias, v, **VECTORS)

    assert bool(report.findings) is is_found
    assert report.verdict.startswith("not") is is_found
