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


# Loops as they are commonly written. `BAD` is the turn whose batch is spoilt, in one of two ways.
START = """
import copy, torch
from torch import nn
torch.manual_seed(0)
model, other = nn.Linear(3, 3, bias=False), nn.Linear(3, 3, bias=False)
average, state = copy.deepcopy(model).requires_grad_(False), torch.ones(4, 3)
optimizer, second = (torch.optim.SGD(one.parameters(), 1e-3) for one in (model, other))
scaler = torch.amp.GradScaler("cpu", init_scale=4.0)
batches = torch.rand(80, 4, 3) + 1
{spoil}
for x in batches:
    x = x.log()  # log
    out = model(x)
    loss = out.square().sum(1).sqrt().mean()  # root
"""
UPDATE = """\
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
ENDINGS = {
    "metrics": UPDATE + "    (out.argmax(1) == 0).float().mean().item(), out.detach().numpy()\n",
    "tested": "    assert loss.isfinite().numel(), 1\n    f'{loss:.2f}'\n" + UPDATE,
    "average": UPDATE + "    average.weight.data.mul_(0.9).add_(model.weight.data, alpha=0.1)\n",
    "target": UPDATE + "    average.weight.data.copy_(model.weight.data)\n",
    "scaler": """\
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
""",
    "two-optimizers": UPDATE
    + """\
    second.zero_grad()
    other(out.detach()).square().mean().backward()
    second.step()
""",
    "by-hand": """\
    optimizer = second = None
    loss.backward()
    with torch.no_grad():
        model.weight -= 1e-3 * model.weight.grad
        model.weight.grad.zero_()
""",
}
LAST_RECORDED = """
import gc, nnvet.model.record as r
[record] = [one for one in gc.get_objects() if type(one) is r.Record]
print(record.recent_ops[-1].step / record.step)
"""


def common_loop(ending, spoil=""):
    return START.format(spoil=spoil) + ending


@pytest.mark.parametrize("name", ENDINGS)
def test_common_loop_turns_fast(name, tmp_path):
    source = common_loop(ENDINGS[name], "batches = batches[:48]") + LAST_RECORDED

    result, report = watched(source, tmp_path)

    assert (report["findings"], internal_failures(report)) == ([], [])
    assert float(result.stdout) < 0.8


def test_carried_state_keeps_its_whole_lineage(tmp_path):
    ending = "    state = state.detach() * 0.5 + out\n    loss = loss + state.mean()\n" + UPDATE

    result, _ = watched(common_loop(ending, "batches = batches[:60]") + LAST_RECORDED, tmp_path)

    assert float(result.stdout) > 0.98


@pytest.mark.parametrize(("fill", "mark"), [(-1, "log"), (1, "root")], ids=["loss", "gradient"])
@pytest.mark.parametrize("name", ENDINGS)
def test_late_fault_in_a_common_loop_is_located(name, fill, mark, tmp_path):
    # A scaler skips a bad step, so there the fault has to last.
    source = common_loop(ENDINGS[name], f"batches[45:, 1] = {fill}")

    result, report = watched(source, tmp_path)

    assert not internal_failures(report)
    [finding] = report["findings"]
    assert source.splitlines()[finding["cause"]["line"] - 1].endswith(f"# {mark}"), result.stderr
