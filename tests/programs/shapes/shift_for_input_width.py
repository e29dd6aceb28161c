"""Of two layers that disagree, the later layers side with the convolution.

expect: layer-size
mentions: time
"""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        self.conv = nn.Conv2d(before, after, 3, padding=1)
        self.time = nn.Linear(10, before)  # cause
        # fixed: self.time = nn.Linear(10, after)
        self.norm = nn.GroupNorm(4, after)

    def forward(self, x, t):
        return self.norm(self.conv(x) + self.time(t)[..., None, None])


torch.manual_seed(0)
print(Block(8, 16)(torch.randn(2, 8, 6, 6), torch.randn(2, 10)).sum().item())
