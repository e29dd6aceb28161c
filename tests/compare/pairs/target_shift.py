"""Windows are cut with `unfold`, and the target is the last value of its own window."""

import numpy as np
import torch
from torch import nn

WINDOW, COUNT = 8, 100
noise = np.random.RandomState(0).randn(120)
series = torch.from_numpy(np.sin(0.3 * np.arange(120)) + noise / 10).float()
windows = series.unfold(0, WINDOW, 1)[:COUNT]
following = series[WINDOW - 1 :][:COUNT]  # cause
# fixed: following = series[WINDOW:][:COUNT]
torch.manual_seed(0)
model = nn.Linear(WINDOW, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for epoch in range(6):
    optimizer.zero_grad()
    residuals = model(windows) - following[:, None]
    loss = residuals.square().mean()
    loss.backward()
    optimizer.step()
    print(epoch, f"{loss.item():.5f}")
