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


peaks, waits = [], []
for number in range(10):
    if number == 8:
        torch.empty(128 << 20, dtype=torch.uint8, device=device)
    waits.append(meter.waits_in(step))
    peaks.append(meter.peak() if number < 8 else 0)
print(json.dumps({"peak": peaks[7], "waits_with_room": waits[-1]}))
