"""A model whose weights are most of its memory, until something larger has been on the device."""

import json

import torch
from kit import device, meter
from torch import nn

model = nn.Sequential(nn.Linear(8, 1 << 18), nn.Linear(1 << 18, 8)).to(device)
optimizer = torch.optim.SGD(model.parameters(), 1e-6)
x = torch.randn(1, 8).to(device)


def step():
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()


def waits_after(steps):
    return [meter.waits_in(step) for _ in range(steps)][-1]


for steps in (6, 2):  # the first are traced in detail
    waits_after(steps)
    peak = meter.peak()
torch.empty(128 << 20, dtype=torch.uint8, device=device)
print(json.dumps({"peak": peak, "waits_with_room": waits_after(2)}))
