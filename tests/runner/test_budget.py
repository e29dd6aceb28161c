"""Long loops of small ops spend the tracer's budget. Their faults are still found."""

import pytest
from harness.cases import internal_failures, plain, watched

# The budget of a long run's late steps, without the long run.
START = """\
import torch
from torch import nn
from nnvet.adapters.torch.trace import pacing
pacing.RESERVE_OPS = pacing.ADVANCE_OPS = 100
torch.manual_seed(0)
"""
SIMULATION = """
position, velocity = torch.randn(2, 8)
for turn in range(200):
    force = position.roll(1) + position.roll(-1) - 2 * position
    force = force[: 7 if turn == BAD else 8]  # cause
    velocity = velocity + 0.01 * force
    position = position + 0.01 * velocity
print(position.tolist())
"""
SAMPLING = """
class Cell(nn.GRUCell):
    def forward(self, x, state):
        return super().forward(x / x.norm(), state)  # cell
embed, cell, head = nn.Embedding(50, 16), Cell(16, 16), nn.Linear(16, 50)
token, state = torch.zeros(1, dtype=torch.long), torch.zeros(1, 16)
with torch.no_grad():
    for turn in range(120):
        state = cell(embed(token) * (turn != BLANK), state)
        logits = head(state) / (turn != COLD)  # temperature
        chances = logits.softmax(-1)
        token = torch.multinomial(chances, 1)[0]
print(token.item())
"""
REINFORCE = """
policy = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
optimizer = torch.optim.Adam(policy.parameters(), 1e-3)
for episode in range(12):
    chances, rewards = [], []
    for turn in range(6):
        choice = torch.distributions.Categorical(logits=policy(torch.randn(4)))
        chances.append(choice.log_prob(choice.sample()))
        rewards.append(1.0 if episode == BAD else float(turn))
    returns = torch.tensor(rewards)
    returns = (returns - returns.mean()) / returns.std()  # cause
    loss = -(torch.stack(chances) * returns).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
"""
TWO_OPTIMIZERS = """
models = [nn.Linear(4, 4, bias=False) for _ in range(2)]
optimizers = [torch.optim.SGD(model.parameters(), 1e-3) for model in models]
for step in range(60):
    for model, optimizer in zip(models, optimizers):
        x = torch.randn(8, 4) * (step != BAD)
        out = model(x)
        with torch.enable_grad():
            lengths = out.square().sum(1).sqrt()  # cause
        optimizer.zero_grad()
        lengths.mean().backward()
        optimizer.step()
print(lengths.tolist())
"""
LOOPS = {"simulation": SIMULATION, "sampling": SAMPLING, "reinforce": REINFORCE}


def script(loop, **settings):
    settings = {"BAD": -1, "BLANK": -1, "COLD": -1} | settings
    return f"{START}globals().update({settings})\n{loop}"


@pytest.mark.parametrize(
    ("loop", "setting", "mark"),
    [
        pytest.param(SIMULATION, {"BAD": 190}, "cause", id="size"),
        pytest.param(SAMPLING, {"BLANK": 110}, "cell", id="nan-in-a-carried-state"),
        pytest.param(SAMPLING, {"COLD": 110}, "temperature", id="nan-between-modules"),
        pytest.param(REINFORCE, {"BAD": 11}, "cause", id="nan-loss"),
        pytest.param(TWO_OPTIMIZERS, {"BAD": 59}, "cause", id="nan-gradient"),
    ],
)
def test_fault_is_located_though_its_ops_were_not_heard(loop, setting, mark, tmp_path):
    source = script(loop, **setting)

    result, report = watched(source, tmp_path)

    assert not internal_failures(report)
    [finding] = report["findings"]
    assert source.splitlines()[finding["cause"]["line"] - 1].endswith(f"# {mark}"), result.stderr
    assert result.stdout == plain(source, tmp_path).stdout


def test_statement_that_runs_a_whole_simulation_is_not_repeated(tmp_path):
    source = script("""
from nnvet.adapters.torch.trace import unheard
unheard.MOST_OPS = 50
def simulate(x):
    for turn in range(500):
        x = x * 0.99
    return x
start = torch.ones(3)
simulate(start) + torch.ones(4)
""")

    result, report = watched(source, tmp_path)

    assert result.status == 1
    assert not internal_failures(report)
    assert [check["name"] for check in report["checks"]].count("replay") == 1


SPY = """
import gc, sys
from nnvet.model.record import Record
[record] = [one for one in gc.get_objects() if type(one) is Record]
print([(op.name, op.step, op.number) for op in (*record.lasting_ops, *record.recent_ops)])
print(torch._C._len_torch_function_stack(), sys.gettrace())
"""
# Each turn takes a minute, by every clock.
SLOW = """
import itertools, time
minutes = itertools.count(step=60)
for name in ("perf_counter", "monotonic", "process_time", "time"):
    setattr(time, name, lambda: next(minutes))
"""


@pytest.mark.parametrize("name", LOOPS)
def test_loop_settles_at_the_same_op_however_slow_it_is(name, tmp_path):
    source = script(LOOPS[name]) + SPY

    quick, report = watched(source, tmp_path)
    slow, _ = watched(SLOW + source, tmp_path)

    assert (report["findings"], internal_failures(report)) == ([], [])
    assert quick.stdout == slow.stdout
    assert quick.stdout.splitlines()[-1] == "0 None"  # no mode is listening, and no trace function


@pytest.mark.parametrize(("elements", "is_all_traced"), [(8, False), (1 << 16, True)])
def test_large_ops_earn_their_own_tracing(elements, is_all_traced, tmp_path):
    loop = f"pacing.PRICE_OF_OP = 8\nx = torch.ones({elements})\nfor _ in range(400): x = x * 0.9\n"

    result, _ = watched(script(loop) + SPY, tmp_path)

    assert (result.stdout.count("'mul'") == 400) is is_all_traced
