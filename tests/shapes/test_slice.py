"""A crash gets a cause only if one line stands out, and else suspects from its whole slice."""

import subprocess

import pytest
from harness.cases import internal_failures, watched

ATTENTION = """\
import torch
from torch import nn

class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.size = width // heads
        self.q, self.k, self.v = (nn.Linear(width, width) for _ in range(3))

    def forward(self, x):
        shape = (*x.shape[:-1], -1, self.size)
        q = self.q(x).view(shape).transpose(1, 2)
        k = self.k(x).view(shape).transpose(1, 2)
        v = self.v(x).view(shape)
        return (q @ k.mT).softmax(-1) @ v

Attention(24, 4)(torch.randn(3, 7, 24))
"""
UNRELATED = """\
import json, pathlib, torch

settings = json.loads(pathlib.Path("run.json").read_text())
first = torch.randn(3, settings["width"])
second = torch.randn(3, 5)
first + second
"""
FROZEN = """\
import torch
from torch import nn

base = nn.Linear(4, 4)
base.requires_grad_(False)
adapter = nn.Linear(4, 4)
for weight in adapter.parameters():
    weight.requires_grad = False
adapter(base(torch.randn(2, 4))).sum().backward()
"""


def finding_of(source, folder):
    result, report = watched(source, folder)
    assert not internal_failures(report)
    (finding,) = report["findings"]
    return finding, result.stderr


def places(finding):
    return [(one["file"], one["line"]) for one in finding["suspects"]]


@pytest.fixture
def configured(tmp_path):
    (tmp_path / "run.json").write_text('{\n  "width": 7\n}')
    return tmp_path


def test_the_line_that_differs_from_its_siblings_is_the_cause(tmp_path):
    finding, printed = finding_of(ATTENTION, tmp_path)
    assert finding["cause"]["line"] == 14
    assert "differs from lines 12 and 13" in printed


def test_sizes_that_never_agreed_give_suspects_down_to_the_config(configured):
    finding, printed = finding_of(UNRELATED, configured)
    assert finding["cause"] is None
    assert {("script.py", 4), ("script.py", 5), ("run.json", 2)} <= set(places(finding))
    assert "`nnvet fix script.py`" in printed


def test_the_one_line_that_changed_since_the_last_commit_is_the_cause(configured):
    (configured / "script.py").write_text(UNRELATED.replace("3, 5", "3, 7"))
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "works"]):
        subprocess.run(["git", *words], cwd=configured, check=True)
    finding, _ = finding_of(UNRELATED, configured)
    assert finding["cause"]["line"] == 5


def test_a_frozen_adapter_names_the_line_that_froze_it(tmp_path):
    finding, _ = finding_of(FROZEN, tmp_path)
    assert (finding["code"], finding["cause"]["line"]) == ("no-gradient", 8)


def test_an_error_in_the_catalogue_is_explained(tmp_path):
    finding, printed = finding_of("import torch\ntorch.optim.SGD([], lr=0.1)\n", tmp_path)
    assert (finding["code"], finding["symptom"]["line"]) == ("known-error", 2)
    assert "cannot explain" not in printed


def test_a_plain_number_for_a_loss_is_followed_to_its_line(tmp_path):
    source = """\
import torch
def last(x, steps):
    noise = torch.randn_like(x) if steps else 0
    return 2 * noise
x = torch.randn(3)
torch.nn.functional.mse_loss(last(x, 0), x)
"""
    finding, _ = finding_of(source, tmp_path)
    assert finding["cause"]["line"] == 4
