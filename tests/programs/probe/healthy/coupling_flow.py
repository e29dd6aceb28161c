"""A normalising flow: no target, and a loss that goes below zero."""

import torch
from torch import nn


class Flow(nn.Module):
    def __init__(self):
        super().__init__()
        self.nets = nn.ModuleList(
            nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 2)) for _ in range(3)
        )

    def forward(self, x):
        volume = 0
        for net in self.nets:
            kept, moved = x.chunk(2, 1)
            scale, shift = net(kept).chunk(2, 1)
            x, volume = torch.cat([moved * scale.exp() + shift, kept], 1), volume + scale[:, 0]
        return torch.distributions.Normal(0, 1).log_prob(x).sum(1) + volume


torch.manual_seed(0)
angle = 3 * torch.rand(640)
data = 0.4 * torch.stack([angle.cos(), angle.sin()], 1) + 0.03 * torch.randn(640, 2)
flow = Flow()
optimizer = torch.optim.Adam(flow.parameters(), 5e-3)
for _ in range(15):
    for x in data[:512].split(64):
        optimizer.zero_grad()
        (-flow(x).mean()).backward()
        optimizer.step()
    with torch.no_grad():
        score = flow(data[512:]).mean()
