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


# Loops as they are commonly written. From turn 45 on, one row of each batch is `fill`.
START = """
import copy, gc, torch
from torch import nn
from nnvet.model.record import Record
torch.manual_seed(0)
model, other = nn.Linear(3, 3, bias=False), nn.Linear(3, 3, bias=False)
average, state = copy.deepcopy(model).requires_grad_(False), torch.ones(4, 3)
optimizer, second = torch.optim.SGD(model.parameters(), 1e-3), None
scaler = torch.amp.GradScaler("cpu", init_scale=4.0)
batches = torch.rand(80, 4, 3) + 1
batches[45:, 1] = {fill}
for turn, x in enumerate(batches):
    if turn == 44:
        [record] = [one for one in gc.get_objects() if type(one) is Record]
        print("fast" if record.recent_ops[-1].step < record.step - 4 else "traced")
    x = x.log()  # log
    out = model(x)
    loss = out.square().sum(1).sqrt().mean()  # root
"""
UPDATE = """\
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
SECOND_UPDATE = """\
    second = second or torch.optim.SGD(other.parameters(), 1e-3)
    if turn % {} == 0:
        second.zero_grad()
        other(out.detach()).square().mean().backward()
        second.step()
"""
ENDINGS = {
    "metrics": UPDATE + "    (out.argmax(1) == 0).float().mean().item(), out.detach().numpy()\n",
    "tested": "    loss.isfinite(), f'{loss:.2f}'\n" + UPDATE,
    "average": UPDATE + "    average.weight.data.mul_(0.9).copy_(model.weight.data)\n",
    "two-optimizers": UPDATE + SECOND_UPDATE.format(1),
    "scaler": """\
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
""",
    "by-hand": """\
    optimizer = None
    loss.backward()
    with torch.no_grad():
        model.weight -= 1e-3 * model.weight.grad
        model.weight.grad.zero_()
""",
}


@pytest.mark.parametrize(("fill", "mark"), [(-1, "log"), (1, "root")], ids=["loss", "gradient"])
@pytest.mark.parametrize("name", ENDINGS)
def test_common_loop_turns_fast_and_its_late_fault_is_located(name, fill, mark, tmp_path):
    source = START.format(fill=fill) + ENDINGS[name]

    result, report = watched(source, tmp_path)

    assert (result.stdout, internal_failures(report)) == ("fast\n", [])
    [finding] = report["findings"]
    assert source.splitlines()[finding["cause"]["line"] - 1].endswith(f"# {mark}"), result.stderr


@pytest.mark.parametrize(
    "ending",
    [
        "    state = state.detach() * 0.5 + out\n    loss = loss + state.mean()\n" + UPDATE,
        UPDATE + SECOND_UPDATE.format(50),
    ],
    ids=["carried-state", "rare-optimizer"],
)
def test_loop_stays_traced_where_a_gap_would_mislead(ending, tmp_path):
    result, report = watched(START.format(fill=2) + ending, tmp_path)

    assert (result.stdout, report["findings"]) == ("traced\n", [])


def test_metric_after_a_fast_update_knows_where_its_input_came_from(tmp_path):
    ending = "    best = out.argmax(1)\n    best == torch.zeros(4 if turn < 44 else 5)\n"
    source = START.format(fill=2) + UPDATE + ending

    result, _ = watched(source, tmp_path)

    assert "4 from rand" in result.stderr


CRITIC = """
import torch, weakref
from torch import nn
maker, critic = nn.Linear(3, 3), nn.Linear(3, 1)
of_maker, of_critic = (torch.optim.SGD(one.parameters(), 1e-3) for one in (maker, critic))
made, most_alive = weakref.WeakSet(), 0
for turn in range(45 * 4):
    fake = maker(torch.randn(4, 3))
    made.add(fake)
    most_alive = max(most_alive, len(made))
    optimizer = of_critic if turn % 4 else of_maker
    optimizer.zero_grad()
    critic(fake.detach() if turn % 4 else fake).mean().backward()
    optimizer.step()
print(most_alive)
"""


def test_fast_round_keeps_no_graph_that_the_script_has_dropped(tmp_path):
    result, report = watched(CRITIC, tmp_path)

    assert (result.stdout, report["findings"]) == ("1\n", [])
