"""Attention's values lack their transposition, and the compiler is the first to refuse them.

expect: shape-mismatch
mentions: matmul; 7 and 3
"""

import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(12, 12) for _ in range(3))

    def forward(self, x):
        b, t, _ = x.shape
        q = self.q(x).view(b, t, 3, -1).transpose(1, 2)
        k = self.k(x).view(b, t, 3, -1).transpose(1, 2)
        v = self.v(x).view(b, t, 3, -1)  # cause
        # fixed: v = self.v(x).view(b, t, 3, -1).transpose(1, 2)
        return (q @ k.transpose(-1, -2)).softmax(-1) @ v


torch.manual_seed(0)
model = torch.compile(Attention(), backend="eager")
print(model(torch.randn(5, 7, 12)).sum().item())
