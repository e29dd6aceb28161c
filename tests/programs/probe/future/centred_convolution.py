"""A forecaster pads its convolution on both sides, so each step reads the next one.

expect: sees-future
mentions: conv
flags: --only sees-future
"""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv1d(2, 8, 3)
        self.norm = nn.BatchNorm1d(8)
        self.second = nn.Conv1d(8, 2, 3)

    def forward(self, series):
        hidden = self.norm(self.first(F.pad(series, (2, 0)))).relu()
        return self.second(F.pad(hidden, (1, 1)))  # cause
        # fixed: return self.second(F.pad(hidden, (2, 0)))


model = Forecaster()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for _ in range(10):
    walk = 0.3 * torch.randn(8, 2, 21).cumsum(2)
    loss = F.mse_loss(model(walk[..., :-1]), walk[..., 1:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
