"""A step that tests its own loss is captured in a graph, once the steps have turned fast."""

import torch
from kit import device, meter
from torch import nn

model = nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
x = torch.randn(16, 8).to(device)


def step():
    loss = model(x).square().mean()
    (loss * loss.isfinite()).backward()
    optimizer.step()


with meter.side_stream():
    for _ in range(45):
        step()
        optimizer.zero_grad()
with meter.capture():
    step()
print("captured")
