"""While a run goes on, plain faults are told early, and nothing that a later stage ends."""

import json
from textwrap import dedent, indent

import pytest
from harness.launch import forked

# Reviews every step, so that no passing alarm can slip between two of them.
DRIVER = """
import json, runpy
from nnvet.model.events import Review, Step
from nnvet.runner.session import Session

session, told = Session(), {}
record = session.record

def note(event):
    for finding in session.report().findings:
        told.setdefault(f"{finding.code}:{finding.cause.line}", record.step)

record.listen(Step, lambda step: record.review())
record.listen(Review, note)
session.start()
runpy.run_path("script.py", run_name="__main__")
report = session.finish()
assert not [check for check in report.checks if "nnvet failed" in check.detail], report.checks
print(json.dumps([told, [f"{f.code}:{f.cause.line}" for f in report.findings]]))
"""
TORCH = """
import copy, torch
import torch.nn.functional as F
from torch import nn
torch.manual_seed(0)
body, head = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.1)), nn.Linear(8, 1)
model = nn.Sequential(body, head)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data = torch.randn(150, 16, 4)
"""
JAX = """
import jax, numpy as np
data = np.random.default_rng(0).normal(size=(150, 16, 4)).astype("float32")
weights = jax.numpy.ones(4)
@jax.jit
def update(weights, x):
    loss, slope = jax.value_and_grad(lambda w: ((x @ w - x[:, 0]) ** 2).mean())(weights)
    return weights - 0.01 * slope, loss
"""
PLAIN = "loss = F.mse_loss(model(x), x[:, :1])"
UPDATE = "optimizer.zero_grad()\nloss.backward()\noptimizer.step()"
LOG = "if step % 50 == 0:\n    print(loss.item())"


def loop(*parts, over="data"):
    body = "\n".join(dedent(part).strip() for part in parts)
    return f"for step, x in enumerate({over}):\n{indent(body, '    ')}\n"


def using(features):
    return f"loss = F.mse_loss(head({features}), x[:, :1])"


FAULTS = {
    "no zero_grad": ("stale-gradients", 8, loop(PLAIN, "loss.backward()\noptimizer.step()")),
    "zero_grad after each epoch": (
        "stale-gradients",
        100,
        "for epoch in range(3):\n"
        + indent(loop(PLAIN, "loss.backward()\noptimizer.step()"), "    ")
        + "    optimizer.zero_grad()",
    ),
    "by hand": (
        "stale-gradients",
        8,
        "del optimizer\n"
        + loop(PLAIN, "loss.backward()\nfor p in model.parameters(): p.data -= 0.001 * p.grad"),
    ),
    "no step": ("no-update", 0, loop(PLAIN, "optimizer.zero_grad()\nloss.backward()", LOG)),
    "no backward": ("no-update", 100, loop(PLAIN, "optimizer.zero_grad()\noptimizer.step()")),
    "wiped": (
        "wiped-gradients",
        32,
        loop(PLAIN, "loss.backward()\noptimizer.zero_grad()\noptimizer.step()"),
    ),
    "detach": ("no-gradient", 100, loop(using("body(x).detach()"), UPDATE, LOG)),
    "round": ("no-gradient", 100, loop(using("body(x).round()"), UPDATE, LOG)),
    "item": (
        "detached-term",
        100,
        loop(PLAIN, "loss = loss + body(x).square().mean().item()", UPDATE, LOG),
    ),
    "head left out": (
        "untrained-weights",
        100,
        "optimizer.param_groups[0]['params'] = list(body.parameters())\ndel model\n"
        + loop(using("body(x)"), UPDATE),
    ),
    "head replaced": (
        "untrained-weights",
        100,
        "model[1] = nn.Linear(8, 1)\n" + loop(PLAIN, UPDATE, LOG),
    ),
    "scored in train mode": (
        "wrong-mode",
        32,
        loop(
            PLAIN,
            UPDATE,
            """
            if step % 20 == 19:
                with torch.no_grad():
                    print(F.mse_loss(model(data[0]), data[0, :, :1]).item())
            """,
        ),
    ),
    "graphs kept": ("retained-graphs", 32, "all = []\n" + loop(PLAIN, UPDATE, "all.append(loss)")),
    "decay at each step": (
        "stuck-learning-rate",
        100,
        "schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)\n"
        + loop(PLAIN, UPDATE, "schedule.step()"),
    ),
    "divergence": (
        "divergence",
        100,
        "optimizer = torch.optim.SGD(head.parameters(), lr=1.05)\n"
        + loop("loss = (head.bias - 1).square().sum()", UPDATE),
    ),
    "jax": ("dropped-update", 100, JAX + loop("_, loss = update(weights, x)", LOG)),
}

HEALTHY = {
    "accumulation": loop(
        PLAIN,
        "loss.backward()\nif step == 140:\n    optimizer.step()\n    optimizer.zero_grad()",
    ),
    "detached in a warm-up": loop(
        "h = body(x)\nif step < 120:\n    h = h.detach()", using("h"), UPDATE
    ),
    "switched by a flag": loop(
        "with torch.set_grad_enabled(step >= 120):\n    h = body(x)", using("h"), UPDATE
    ),
    "switched by a context": loop(
        "mode = torch.no_grad() if step < 120 else torch.enable_grad()",
        "with mode:\n    h = body(x)",
        using("h"),
        UPDATE,
    ),
    "two stages": loop(using("body(x).detach()"), UPDATE) + loop(PLAIN, UPDATE, over="data[:30]"),
    "a term that joins late": loop(
        "h = body(x)",
        using("h.round()"),
        "if step > 120:\n    loss = loss + F.mse_loss(h[:, :4], x)",
        UPDATE,
    ),
    "a layer handed over late": "model[1] = nn.Linear(8, 1)\n"
    + loop(
        "if step == 120:\n    optimizer.add_param_group({'params': model[1].parameters()})",
        PLAIN,
        UPDATE,
    ),
    "a critic that trains first": "other = torch.optim.SGD(body.parameters(), lr=0.01)\n"
    "optimizer = torch.optim.SGD(head.parameters(), lr=0.01)\n"
    + loop(PLAIN, "other.zero_grad()", UPDATE, "if step > 135:\n    other.step()"),
    "passes that are timed": loop(PLAIN, "optimizer.zero_grad()\nloss.backward()")
    + loop(PLAIN, UPDATE, over="data[:30]"),
    "a spike": loop(PLAIN, "loss = loss + 1e6 * 0.9 ** step * (step > 5)", UPDATE),
    "a rate that starts at 0": loop(
        "optimizer.param_groups[0]['lr'] = 0.01 * (step > 110)", PLAIN, UPDATE
    ),
    "a window of losses": "last = []\n" + loop(PLAIN, UPDATE, "last = [*last[-9:], loss]"),
    "a step that is timed in JAX": JAX
    + loop("_, loss = update(weights, x)")
    + loop("weights, loss = update(weights, x)"),
}


def reviewed(program, folder):
    """The step at which each finding was first told, and the findings at the end."""
    source = program if program.startswith(JAX) else TORCH + program
    (folder / "script.py").write_text(source)
    (folder / "driver.py").write_text(DRIVER)
    result = forked("python", "driver.py", folder=folder, source=source.replace("copy, ", ""))
    assert result.status == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("name", FAULTS)
def test_plain_fault_is_told_early_and_once(name, tmp_path):
    code, latest, program = FAULTS[name]
    told, final = reviewed(program, tmp_path)

    assert [one.partition(":")[0] for one in final] == [code]
    assert told[final[0]] <= latest


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_stage_gets_no_passing_alarm(name, tmp_path):
    assert reviewed(HEALTHY[name], tmp_path) == [{}, []]
