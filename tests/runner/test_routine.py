"""Late in a steady loop, calls are only noted. A fault there is still traced to its line."""

import pytest
from harness.cases import internal_failures, watched

LOOP = """
import torch
from torch import nn
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 8), nn.Dropout(0.2), nn.Linear(8, 3))
criterion, optimizer = nn.CrossEntropyLoss(), torch.optim.SGD(model.parameters(), lr=0.01)
batches = [(torch.rand(4, 3) + 1, torch.tensor([0, 1, 2, 0])) for _ in range(60)]
{spoil}
for x, y in batches:
    parts = [x.log()]
    parts.append(x / x.std(1, keepdim=True))
    features = torch.cat(parts, dim=1)
    parts.clear()
    logits = model(features)
    loss = criterion(logits, y) + (logits * (x[:, :1] - 3)).square().sqrt().mean()
    with torch.no_grad():
        score = (logits[y == 0]).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    score.item()
"""
FAULTS = {
    "batches[50][0][1] = 2.0": ("non-finite-value", "x.std"),
    "batches[50][0][1, 0] = -1.0": ("non-finite-value", "x.log"),
    "batches[50][0][1, 0] = 3.0": ("non-finite-gradient", "sqrt"),
    "batches[50][1][:] = 1": ("non-finite-value", "score = "),
    "batches[50] = (torch.rand(4, 3).double() + 1, batches[0][1])": ("dtype-mismatch", "double"),
}


@pytest.mark.parametrize("spoil", FAULTS)
def test_late_fault_is_located(spoil, tmp_path):
    source, (code, words) = LOOP.format(spoil=spoil), FAULTS[spoil]

    result, report = watched(source, tmp_path)

    assert not internal_failures(report)
    [finding] = report["findings"]
    assert finding["code"] == code, result.stderr
    assert words in source.splitlines()[finding["cause"]["line"] - 1], result.stderr


HELPER = """
import torch
from torch import nn
torch.manual_seed(0)
model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
def logarithm(x):
    return x.log()
batches = torch.rand(60, 2, 4, 3) + 1
batches[50, 1] *= -1
for batch in batches:
    first = logarithm(batch[0])
    second = logarithm(batch[1])
    optimizer.zero_grad()
    (model(first) - model(second)).square().mean().backward()
    optimizer.step()
"""


def test_helper_keeps_its_callers_apart(tmp_path):
    result, report = watched(HELPER, tmp_path)

    [finding] = report["findings"]
    assert finding["code"] == "non-finite-value", result.stderr
    assert "x.log()" in HELPER.splitlines()[finding["cause"]["line"] - 1]
    assert "batch[1]" in result.stderr


def test_steady_loop_adds_nothing_to_the_record(tmp_path):
    spy = "import gc, nnvet.model.record as r\n"
    spy += "[record] = [one for one in gc.get_objects() if type(one) is r.Record]\n"

    result, report = watched(LOOP.format(spoil=spy) + "print(record.recent_ops[-1].step)", tmp_path)

    assert report["findings"] == []
    assert int(result.stdout) < 40
