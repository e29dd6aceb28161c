"""A step of about 2 ms, where any fixed cost shows."""

import sys

import torch
from clock import DEVICE, timed_steps
from torch import nn

torch.manual_seed(0)
torch.autograd.set_detect_anomaly("anomaly" in sys.argv)
model = nn.Sequential(
    nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
).to(DEVICE)
optimizer = torch.optim.Adam(model.parameters())
inputs, labels = torch.randn(8192, 64).to(DEVICE), torch.randint(0, 10, (8192,)).to(DEVICE)
for _ in timed_steps(3000, warm_up=20):
    rows = torch.randint(0, len(inputs), (128,), device=DEVICE)
    loss = nn.functional.cross_entropy(model(inputs[rows]), labels[rows])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
