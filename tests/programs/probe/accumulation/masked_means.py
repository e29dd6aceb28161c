"""Each micro-batch is averaged over its own measured values, of which some have few.

expect: accumulation
"""

import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(12, 3, 10, 5)
y = x.roll(1, -1) + torch.arange(3.0)[:, None, None]
measured = (torch.rand_like(y) < torch.tensor([0.9, 0.15, 0.5])[:, None, None]).float()
model = nn.Linear(5, 5)
optimizer = torch.optim.Adam(model.parameters(), 0.1)
for group in zip(x, y, measured, strict=True):
    optimizer.zero_grad()
    for inputs, targets, mask in zip(*group, strict=True):
        error = ((model(inputs) - targets).square() * mask).sum()
        (error / mask.sum() / 3).backward()  # cause
        # fixed: (error / group[2].sum()).backward()
    optimizer.step()
