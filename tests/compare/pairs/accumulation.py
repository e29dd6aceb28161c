"""A batch is split in four, whose losses are summed and not averaged."""

import torch
from torch import nn

PARTS = 4

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(7, 20), nn.Tanh(), nn.Linear(20, 1))
for _ in range(6):
    for part in torch.randn(32, 7).chunk(PARTS):
        target = part[:, :2].prod(1, keepdim=True)
        error = (model(part) - target).square().mean()  # cause
        # fixed: error = (model(part) - target).square().mean() / PARTS
        error.backward()  # cause
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.05 * weight.grad
            weight.grad = None
print(f"{model(torch.ones(7)).item():.5f}")
