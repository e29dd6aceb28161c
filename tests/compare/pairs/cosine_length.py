"""A warm-up and a decay become one function, whose decay counts the warm-up too."""

import math

import torch
from torch import nn

WARMUP, STEPS = 9, 40


def factor(step):
    if step < WARMUP:
        return (step + 1) / (WARMUP + 1)
    progress = (step - WARMUP) / STEPS  # cause
    # fixed: progress = (step - WARMUP) / (STEPS - WARMUP)
    return 0.5 * (1 + math.cos(math.pi * progress))


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(3, 9), nn.Tanh(), nn.Linear(9, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
points = torch.randn(30, 3)
for _ in range(STEPS):
    optimizer.zero_grad()
    cost = nn.functional.mse_loss(model(points).squeeze(1), points.prod(1))
    cost.backward()
    optimizer.step()
    scheduler.step()
print(f"{cost.item():.5f}")
