"""A batch is followed back through the user's data code, whatever holds the data on the way."""

import json
import os
import sys

from harness.launch import forked

QUESTION = """
import json
from nnvet.runner.script import Target
from nnvet.tools.probe.base import Reruns
from nnvet.tools.probe.origins import Question, trail

class Lines(Question):
    def answer(self, history, batches):
        batch = batches.training[0]
        for array in (batch.main, batch.target):
            way = trail(history.given(batch, array))
            yield list(dict.fromkeys(made.span.line for made in way))

def ask():
    print(json.dumps(list(Lines(batches=2).run(Reruns(Target("script.py"), 200, print)))))
"""
SCRIPT = """import random
import numpy as np
import torch
rows = [[random.random() for _ in range(4)] for _ in range(64)]
features = []
for row in rows:
    features.append(row[:3])
table = np.array(features)
targets = torch.tensor([row[3] for row in rows])
table *= 255
class Data(torch.utils.data.Dataset):
    def __len__(self):
        return len(table)
    def __getitem__(self, n):
        return torch.tensor(table[n], dtype=torch.float32), targets[n]
model = torch.nn.Linear(3, 1)
for x, y in torch.utils.data.DataLoader(Data(), 8, shuffle=True, num_workers=1):
    torch.nn.functional.mse_loss(model(x / 2)[:, 0], y).backward()
"""


def test_trail_of_inputs_and_targets(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "question.py").write_text(QUESTION)
    (tmp_path / "driver.py").write_text("import question\nquestion.ask()")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    result = forked("python", "driver.py", folder=tmp_path, source="", env={"PYTHONPATH": path})

    assert result.status == 0, result.stderr
    inputs, targets = json.loads(result.stdout.splitlines()[-1])
    assert [line for line in inputs if line < 11] == [10, 8, 7, 6, 4]
    assert 9 in targets
    assert 8 not in targets
