"""A trainer's line is no cause."""

from harness.cases import watched

TRAINER = """
import torch

def train(model, data):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for batch in data:
        model(batch).square().mean().backward()
        optimizer.step()

class Trainer:
    def __init__(self, model, data):
        self.train = lambda: train(model, data)
"""


def test_fault_inside_a_trainer_has_suspects_and_no_cause(tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "loops.py").write_text(TRAINER)
    script = """import sys
import torch
sys.path.append("site-packages")
from loops import Trainer
trainer = Trainer(torch.nn.Linear(3, 1), torch.randn(8, 4, 3))
trainer.train()
"""
    result, report = watched(script, tmp_path)

    finding = report["findings"][0]
    assert (finding["code"], finding["cause"]) == ("stale-gradients", None), result.stderr
    assert [suspect["line"] for suspect in finding["suspects"]] == [5, 6]
