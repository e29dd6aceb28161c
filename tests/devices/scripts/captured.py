"""The whole-step recipe for CUDA graphs: warm up, then capture forward, backward and update."""

import torch
from kit import device, meter
from torch import nn

model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Linear(8, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
x, y = torch.randn(16, 8).to(device), torch.randn(16, 1).to(device)


def step():
    optimizer.zero_grad()
    (model(x) - y).square().mean().backward()
    optimizer.step()


with meter.side_stream():
    step()
with meter.capture():
    step()
print("captured")
