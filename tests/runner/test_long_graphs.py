"""No recursion, in Python or in a destructor, grows with the length of a graph."""

import sys

import numpy as np
import pytest
from harness.cases import internal_failures, watched

from nnvet.analysis.origin import origin_of
from nnvet.model.contents import Contents
from nnvet.model.graph import Op, Value
from nnvet.model.kinds import Kind
from nnvet.model.location import NOWHERE

# On a small stack, a short loop shows what a long one does on a stack of the usual size.
RECURRENT = """import resource, torch
resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, resource.RLIM_INFINITY))
torch.manual_seed(0)
cell = torch.nn.Linear(4, 4)
class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = cell
    def forward(self, x):
        h = torch.zeros(2, 4)
        for t in range(len(x)):
            h = torch.tanh(self.cell(h) + x[t])
            h = {change}
        return h
model = Recurrent()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(2):
    loss = {model}(torch.randn(700, 2, 4)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("finished")
"""


@pytest.mark.parametrize("model", ["model", "model.forward"])
def test_healthy_loop_ends(model, tmp_path):
    result, report = watched(RECURRENT.format(change="h", model=model), tmp_path)

    assert (result.status, result.stdout, report["findings"]) == (0, "finished\n", [])


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("(h - 2).log() if (step, t) == (1, 3) else h", "non-finite-value"),
        ("(h - 2).log() if (step, t) == (1, 698) else h", "non-finite-value"),
        ("h + (h * 0).sqrt() if (step, t) == (1, 698) else h", "non-finite-gradient"),
        ("h.T if t == 698 else h", "axis-order"),
    ],
)
def test_fault_in_the_loop_is_located(change, code, tmp_path):
    _, report = watched(RECURRENT.format(change=change, model="model"), tmp_path)

    finding = report["findings"][0]
    assert (finding["code"], finding["cause"]["line"]) == (code, 13)
    assert not internal_failures(report)


def test_infinity_is_followed_through_more_ops_than_the_recursion_limit():
    def made(name, number, *inputs):
        op = Op(name, Kind.ELEMENTWISE, inputs, NOWHERE)
        contents = Contents(lambda: np.array([number]), True, True)
        op.outputs = (Value((1,), "float32", op=op, contents=contents),)
        return op.outputs[0]

    value = first = made("exp", np.inf, made("mul", 1000.0))
    for _ in range(2 * sys.getrecursionlimit()):
        value = made("add", np.inf, value)

    assert origin_of(value).op is first.op
