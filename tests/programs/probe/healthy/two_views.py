"""Contrastive learning: the model returns each view's likeness to all the others in its batch."""

import torch
from torch import nn
from torch.nn import functional as F


class Contrast(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 8))

    def forward(self, first, second):
        return F.normalize(self.encode(first)) @ F.normalize(self.encode(second)).T / 0.2


torch.manual_seed(0)
data, model = torch.randn(256, 8), Contrast()
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
for _ in range(12):
    for x in data[torch.randperm(256)].split(32):
        views = (x + 0.5 * torch.randn_like(x) for _ in range(2))
        optimizer.zero_grad()
        F.cross_entropy(model(*views), torch.arange(32)).backward()
        optimizer.step()
