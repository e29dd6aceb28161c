"""The list of feature columns leaves out the identifier, but not the price.

expect: target-in-input
mentions: column 3 is the target on another scale
"""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
rng = np.random.default_rng(0)
houses = {"id": np.arange(256), "area": rng.uniform(30, 200, 256), "age": rng.uniform(0, 80, 256)}
houses["rooms"] = rng.integers(1, 7, 256)
houses["price"] = 3 * houses["area"] - houses["age"] + 40 * rng.normal(size=256)

x = np.stack([column for name, column in houses.items() if name != "id"], axis=1)  # cause
# fixed: x = np.stack([houses[name] for name in ("area", "age", "rooms")], axis=1)
x = torch.tensor((x - x.mean(0)) / x.std(0), dtype=torch.float32)
y = torch.tensor(houses["price"] / 300, dtype=torch.float32)[:, None]

model = nn.Linear(x.shape[1], 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(4):
    for rows in torch.randperm(256).split(32):
        optimizer.zero_grad()
        (model(x[rows]) - y[rows]).square().mean().backward()
        optimizer.step()
