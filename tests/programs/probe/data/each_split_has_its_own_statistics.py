"""The data set standardises whatever rows it is given.

expect: split-scaling
mentions: their own mean and spread
"""

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

torch.manual_seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(320, 4)) * [1, 5, 20, 2] + np.linspace(0, 6, 320)[:, None]
y = x @ [0.3, 0.1, 0.02, -0.2]


class Readings(Dataset):
    def __init__(self, x, y, like):
        mean, spread = x.mean(0), x.std(0)  # cause
        # fixed: mean, spread = like.mean(0), like.std(0)
        self.x, self.y = ((x - mean) / spread).astype("float32"), y.astype("float32")

    def __len__(self):
        return len(self.x)

    def __getitem__(self, n):
        return self.x[n], self.y[n]


train = Readings(x[:256], y[:256], x[:256])
held = Readings(x[256:], y[256:], x[:256])  # cause
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(3):
    for inputs, targets in DataLoader(train, 32, shuffle=True):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs)[:, 0], targets).backward()
        optimizer.step()
with torch.no_grad():
    print([nn.functional.mse_loss(model(a)[:, 0], b) for a, b in DataLoader(held, 32)])
