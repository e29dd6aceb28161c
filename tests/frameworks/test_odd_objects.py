"""The script's objects are never hashed, compared or truth-tested."""

import gc

from harness.cases import internal_failures, watched

from nnvet.hooks.identity import IdentityMap

SCRIPT = """
import torch
from torch import nn

class Touchy:
    def __eq__(self, other):
        raise SystemExit(f"compared {type(self).__name__}")
    def __bool__(self):
        raise SystemExit(f"truth-tested {type(self).__name__}")

class Descent(Touchy, torch.optim.SGD): pass
class Decay(Touchy, torch.optim.lr_scheduler.StepLR): pass
class Loader(Touchy, torch.utils.data.DataLoader): pass
class Rows(Touchy, torch.utils.data.TensorDataset): pass
class Model(Touchy, nn.Linear):
    __hash__ = nn.Linear.__hash__  # PyTorch itself keeps modules in sets

torch.manual_seed(0)
model, x = Model(4, 1), torch.randn(160, 4)
rows = Rows(x, x[:, :1])
optimizer = Descent(model.parameters(), 0.05)
schedule = Decay(optimizer, 1, 0.9)
for workers in (0, 1):
    for x, y in Loader(rows, 8, num_workers=workers):
        loss = nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    schedule.step()
model.eval()(x)
"""


def test_objects_with_their_own_equality_are_watched_as_any(tmp_path):
    result, report = watched(SCRIPT, tmp_path)

    assert not internal_failures(report)
    assert (result.status, result.stderr) == (0, "")
    assert report["training"]["steps"] == 40


def test_map_tells_equal_keys_apart_and_lets_them_go():
    class Weak(list):
        pass

    table, one, other, plain = IdentityMap(), Weak(), Weak(), []
    table[one], table[other], table[plain] = 1, 2, 3
    assert (table[one], table[other], table[plain], Weak() in table) == (1, 2, 3, False)

    del one
    gc.collect()
    assert list(table.values()) == [2, 3]
