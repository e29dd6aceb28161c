"""The first edit that a NaN rule proposes mends its fault."""

import linecache
import runpy

import pytest

import nnvet
from nnvet.source.edits import edited

SCRIPT = """\
import torch
from torch import nn

torch.manual_seed(0)
RATE = {rate}
model = nn.Linear(4, 3, bias=False)
optimizer = torch.optim.{optimizer}
x = torch.randn(5, 4)
x[0] = x[:, 1] = 0
hidden = torch.arange(5)[:, None].expand(5, 3) == 0
for _ in range({steps}):
    z = model(x)
    loss = {loss}
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
USUAL = {"rate": 0.01, "optimizer": "SGD(model.parameters(), RATE)", "steps": 2}
SQUARES = "z.square().mean()"


def findings_of(source, file):
    file.write_text(source)
    linecache.checkcache()
    with nnvet.watch() as report:
        runpy.run_path(str(file))
    return report.findings


@pytest.mark.filterwarnings("ignore:std")
@pytest.mark.parametrize(
    ("parts", "mended"),
    [
        ({"loss": "(z / z.abs().sum(1, True)).sum()"}, "z / (z.abs().sum(1, True) + 1e-8)"),
        ({"loss": "(z / (z * z).sum(1, True).sqrt()).sum()"}, ".sum(1, True) + 1e-12).sqrt()"),
        ({"loss": "torch.sqrt(z * z).sum()"}, "torch.sqrt(z * z + 1e-12)"),
        ({"loss": "-torch.log(z.abs()).mean()"}, "torch.log(z.abs() + 1e-8)"),
        ({"loss": "-(z * 900).softmax(-1).log().mean() / 900"}, "(z * 900).log_softmax(-1).mean"),
        ({"loss": "(z + 1).clamp(-1, 1).acos().sum()"}, ".clip(-1 + 1e-6, 1 - 1e-6).acos()"),
        ({"loss": "z.masked_fill(hidden, -torch.inf).softmax(1)[:, 0].sum()"}, "hidden, -1e9)"),
        ({"loss": "z[z > 99].mean()"}, "z[z > 99].sum() / max("),
        ({"loss": "z.sum() + z.detach()[1:2].std(0).sum()"}, ".std(0, correction=0)"),
        ({"loss": "(z * (z * z + 0.0).rsqrt()).sum()"}, "z * z + 1.0e-06"),
        ({"loss": SQUARES, "optimizer": "Adam(model.parameters(), eps=0)"}, "eps=1.0e-06"),
        ({"loss": SQUARES, "rate": 9.0, "steps": 40}, "RATE = 0.9"),
    ],
)
def test_proposal_mends_the_fault(parts, mended, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = SCRIPT.format(**USUAL | parts)

    finding = findings_of(source, tmp_path / "faulty.py")[0]
    repaired = edited(source, finding.proposals[0].edits)

    assert mended in repaired
    assert findings_of(repaired, tmp_path / "repaired.py") == []
