"""Two replicas, each in a thread. FAULT is value, gradient, crash or none."""

import os

import torch
from kit import device, meter
from torch import nn

FAULT = os.environ["FAULT"]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Linear(8, 16), nn.BatchNorm1d(16)
        self.last = nn.Linear(16 + (FAULT == "crash"), 4)  # cause

    def forward(self, x, floor):
        h = self.norm(self.first(x / x.std(1, keepdim=True)))  # cause
        return self.last((h.square() * floor).sqrt())  # cause


model = meter.data_parallel(Net().to(device))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(12):
    x, floor = torch.randn(16, 8), torch.ones(16, 1)
    x[11] *= (FAULT, step) != ("value", 10)
    floor[11] = (FAULT, step) != ("gradient", 10)
    scores = model(x.to(device), floor.to(device))
    loss = nn.functional.cross_entropy(scores, torch.arange(16).to(device) % 4)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item(), model.module.norm.num_batches_tracked.item())
