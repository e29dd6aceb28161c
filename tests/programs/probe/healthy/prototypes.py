"""Few-shot episodes: the labels are the same each time, and a query meets every support."""

import torch
from torch import nn


class Prototypes(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 8))

    def forward(self, supports, queries):
        return -torch.cdist(self.encode(queries), self.encode(supports).mean(1))


def episode():
    centres = torch.randn(5, 1, 12) * (torch.arange(12) < 4)
    points = centres + 0.5 * torch.randn(5, 4, 12)
    return points[:, :3], points[:, 3]


torch.manual_seed(0)
model = Prototypes()
optimizer = torch.optim.Adam(model.parameters(), 5e-3)
for _ in range(200):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(*episode()), torch.arange(5)).backward()
    optimizer.step()
model.eval()
with torch.no_grad():
    hits = sum((model(*episode()).argmax(1) == torch.arange(5)).sum() for _ in range(20))
