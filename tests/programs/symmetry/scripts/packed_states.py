"""Positions, velocities and charges come in one array, and a speed is taken wrongly.

expect: componentwise-nonlinearity
flags: --group E3
reads: state=1xpoint+1xvector+1x0e
"""

import torch
from torch import nn


class Dynamics(nn.Module):
    def __init__(self):
        super().__init__()
        self.pull = nn.Sequential(nn.Linear(2, 8), nn.SiLU(), nn.Linear(8, 1))
        self.drag = nn.Linear(1, 1)

    def forward(self, state):
        x, v, q = state[..., :3], state[..., 3:6], state[..., 6:]
        offset = x[:, :, None] - x[:, None]
        pairs = torch.cat([offset.square().sum(-1, keepdim=True), q[:, :, None] * q[:, None]], -1)
        speed = v.abs().sum(-1, keepdim=True)  # cause
        # fixed: speed = v.norm(dim=-1, keepdim=True)
        v = v * self.drag(speed) + (offset * self.pull(pairs)).mean(2)
        return torch.cat([x + v, v], -1)


torch.manual_seed(0)
model = Dynamics()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(200, 5, 7)).square().mean().backward()
    optimizer.step()
