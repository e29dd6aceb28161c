"""A bias on vectors starts at zero, and training gives it a direction. No group is named.

expect: bias-on-vectors
"""

import torch
from torch import nn


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.weigh = nn.Sequential(nn.Linear(1, 8), nn.SiLU(), nn.Linear(8, 1))
        self.bias = nn.Parameter(torch.zeros(3))

    def forward(self, pos):
        offset = pos[:, :, None] - pos[:, None]
        move = (offset * self.weigh(offset.square().sum(-1, keepdim=True))).mean(2)
        return pos + move + self.bias  # cause
        # fixed: return pos + move


torch.manual_seed(0)
model = Layer()
optimizer = torch.optim.Adam(model.parameters(), 0.05)
for _ in range(5):
    optimizer.zero_grad()
    model(torch.randn(4, 6, 3)).square().mean().backward()
    optimizer.step()
