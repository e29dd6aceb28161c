"""The search for neighbours ignores the batch vector.

expect: graphs-interact
flags: --group E3
"""

import torch
from torch import nn


class Potential(nn.Module):
    def __init__(self):
        super().__init__()
        self.pair = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))

    def forward(self, pos, molecule):
        gaps = torch.cdist(pos, pos)
        near = (gaps < 2) & (gaps > 0)  # cause
        # fixed: near = (gaps < 2) & (gaps > 0) & (molecule[:, None] == molecule)
        i, j = near.fill_diagonal_(False).nonzero().T
        d = (pos[i] - pos[j]).norm(dim=1, keepdim=True)
        return torch.zeros(3).index_add(0, molecule[i], (self.pair(d) * (2 - d) ** 2)[:, 0])


torch.manual_seed(0)
Potential()(torch.randn(14, 3), torch.tensor([0] * 4 + [1] * 5 + [2] * 5))
