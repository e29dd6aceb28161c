"""What a training rule proposes mends its fault, and a trainer's line is no cause."""

import json

import pytest
from harness.cases import PROGRAMS, Case, watched
from harness.launch import forked

APPLY_FIRST_PROPOSAL = """
import json, pathlib, runpy
from nnvet.runner.session import Session
from nnvet.source.edits import edited

session = Session()
session.start()
runpy.run_path("script.py", run_name="__main__")
proposal = session.finish().findings[0].proposals[0]
print(json.dumps(edited(pathlib.Path("script.py").read_text(), proposal.edits)))
"""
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


@pytest.mark.parametrize(
    "name",
    [
        "accumulation_is_wiped",
        "zero_grad_once_an_epoch",
        "encoder_is_detached",
        "heads_in_a_dict",
        "decay_stepped_per_batch",
        "scored_with_dropout_on",
    ],
)
def test_proposal_mends_the_fault(name, tmp_path):
    (tmp_path / "script.py").write_text(Case(PROGRAMS / "training" / f"{name}.py").faulty)
    (tmp_path / "driver.py").write_text(APPLY_FIRST_PROPOSAL)
    proposed = forked("python", "driver.py", folder=tmp_path)
    assert proposed.status == 0, proposed.stderr

    result, report = watched(json.loads(proposed.stdout.splitlines()[-1]), tmp_path)

    assert (result.status, report["findings"]) == (0, []), result.stderr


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
