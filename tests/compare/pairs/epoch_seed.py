"""Batches come from a function that seeds its generator anew, so each epoch has the same order."""

import numpy as np
import torch
from torch import nn

SHARED = np.random.default_rng(7)


def batches(rows, size):
    generator = np.random.default_rng(7)  # cause
    # fixed: generator = SHARED
    order = torch.from_numpy(generator.permutation(len(rows)))  # cause
    for chosen in order.split(size):
        yield rows[chosen]


torch.manual_seed(0)
rows = torch.randn(40, 4)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    for batch in batches(rows, 8):
        loss = nn.functional.mse_loss(model(batch)[:, 0], batch.sum(1).sin())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"{loss.item():.5f}")
