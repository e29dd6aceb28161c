"""The shards are read in the order in which the folder lists them."""

import tempfile
from pathlib import Path

import numpy as np
import torch

torch.manual_seed(0)
folder = Path(tempfile.mkdtemp())
print("shards are in", folder)
for number in range(5):
    np.save(folder / f"shard{number}.npy", np.random.default_rng(number).random((8, 3), "float32"))
shards = list(folder.glob("*.npy"))  # cause
# fixed: shards = sorted(folder.glob("*.npy"))
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for shard in shards:
    rows = torch.from_numpy(np.load(shard))
    loss = (model(rows) - rows[:, :1]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"{loss.item():.6f}")
