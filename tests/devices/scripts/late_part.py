"""The first of two accumulated passes has a NaN loss, in a step that repeats many before it."""

import torch
from kit import device
from torch import nn

model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Linear(8, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.001)
for step in range(52):
    for part in range(2):
        x = torch.rand(16, 8) + 1
        x[3] *= -1 if (step, part) == (50, 0) else 1
        model(x.to(device).log()).square().mean().backward()  # cause
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
print(torch.rand(2, device=device).tolist())
