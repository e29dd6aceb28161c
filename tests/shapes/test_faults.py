"""The shape rules within one process; tests/programs/shapes has whole scripts."""

import inspect
from contextlib import suppress

import pytest
import torch
from harness.cases import internal_failures, watched
from shapes.scenarios import FAULTS
from torch import nn

import nnvet

EACH_FAULT = pytest.mark.parametrize(
    ("scenario", "code", "mentions"), FAULTS, ids=[fault[0].__name__ for fault in FAULTS]
)


def report_on(function, *args):
    torch.manual_seed(0)
    with suppress(Exception), nnvet.watch() as report:
        function(*args)
    assert not [check for check in report.checks if check.detail.startswith("nnvet failed")]
    return report


def is_unexplained(report):
    return "crash" in [check.name for check in report.checks]


@EACH_FAULT
def test_fault_is_located(scenario, code, mentions):
    lines, start = inspect.getsourcelines(scenario)

    [finding] = report_on(scenario, True).findings

    assert finding.code == code
    assert finding.cause.line in [n for n, line in enumerate(lines, start) if "# cause" in line]
    assert all(words in finding.message for words in mentions), finding.message


@EACH_FAULT
def test_twin_is_quiet(scenario, code, mentions):
    report = report_on(scenario, False)

    assert report.findings == []
    assert not is_unexplained(report)


def assertion_on_elements(x, features):
    ok = bool((features > 100).all())
    assert ok, f"bad field of shape {features.shape}"


def limit_on_a_mean(x, features):
    if features.abs().sum().item() / x.shape[0] < 100:
        raise ValueError(f"features of shape {tuple(features.shape)} are too small at batch size 5")


def negative_scale(x, features):
    torch.distributions.Normal(features, -features.abs(), validate_args=True)


def words_of_dtypes(x, features):
    raise ValueError("this took too long on device cpu, with dtype float32")


def too_few_results(x, features):
    _, _ = x, features, None


def misspelt_keyword_beside_an_expansion(x, features):
    def total(both, single):
        return both.sum(dims=1)

    total(torch.cat([x, x]), features)


def size_that_is_a_float(x, features):
    x.view(5, 4 / 2, 2)


def no_size_given(x, features):
    nn.functional.interpolate(x[None])


def counter_that_ran_on(x, features):
    schedule = torch.from_numpy(x.numpy())[0]
    return [schedule[step] for step in range(5)]


@pytest.mark.parametrize(
    "body",
    [
        assertion_on_elements,
        limit_on_a_mean,
        negative_scale,
        words_of_dtypes,
        too_few_results,
        misspelt_keyword_beside_an_expansion,
        size_that_is_a_float,
        no_size_given,
        counter_that_ran_on,
    ],
)
def test_error_that_only_mentions_a_shape_stays_unexplained(body):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 3)

        def forward(self, x, ids):
            return body(x, self.layer(x))

    report = report_on(lambda: Model()(torch.randn(5, 4), torch.arange(5)))

    assert report.findings == []
    assert is_unexplained(report)


def test_batch_size_from_another_file(tmp_path):
    (tmp_path / "settings.py").write_text("BATCH: int = 8\n")
    script = """\
import torch
from settings import BATCH
for x in torch.utils.data.DataLoader(torch.randn(19, 5), BATCH):
    noise = torch.randn(BATCH, 5)
    x + noise
"""
    _, report = watched(script, tmp_path)

    assert [(f["code"], f["cause"]["line"]) for f in report["findings"]] == [("fixed-batch", 4)]


LONG_RUN = """\
import torch
from torch import nn
from torch.utils.data import DataLoader
from nnvet.adapters.torch.trace import pacing

pacing.RESERVE_OPS = pacing.ADVANCE_OPS = 500  # as after thousands of small steps

model = nn.Linear(4, 4)
for batch in DataLoader(torch.randn({samples}, 4), batch_size=8):
    noisy = batch + torch.randn(8, 4)
    for _ in range(40):
        noisy = noisy * 0.99
    model.zero_grad()
    model(noisy).square().mean().backward()
with torch.no_grad():
    x, prompt = torch.randn(3, 4), torch.randn(3, 4)
    x = torch.cat([x, x])
    model(x) + prompt
"""


@pytest.mark.parametrize(
    ("samples", "code", "line"), [(803, "fixed-batch", 10), (800, "partial-batch-expansion", 17)]
)
def test_fault_after_the_allowance_is_spent(samples, code, line, tmp_path):
    _, report = watched(LONG_RUN.format(samples=samples), tmp_path)

    assert not internal_failures(report)
    assert [(f["code"], f["cause"]["line"]) for f in report["findings"]] == [(code, line)]
