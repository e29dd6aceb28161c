"""A block is written as a class, whose residual starts from the normalised value."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)

    def forward(self, stream):
        normed = self.norm(stream)
        hidden = nn.functional.gelu(self.up(normed))
        change = self.down(hidden)
        return normed + change  # cause
        # fixed: return stream + change


torch.manual_seed(0)
tower = nn.Sequential(*(Block(12) for _ in range(3)))
with torch.inference_mode():
    result = tower(3 * torch.randn(5, 12))
print(f"{float((result**2).mean()):.6f}")
