"""Rotary positions are written with sines and cosines, whose frequencies fall half as fast."""

import torch
from torch import nn


class Rotary(nn.Module):
    def __init__(self, size, base=1e4):
        super().__init__()
        exponents = torch.arange(size // 2) / size  # cause
        # fixed: exponents = 2 * torch.arange(size // 2) / size
        self.register_buffer("speeds", 1 / base**exponents)

    def forward(self, heads):
        angles = torch.arange(heads.shape[-2])[:, None] * self.speeds
        cos, sin = angles.cos(), angles.sin()
        even, odd = heads[..., 0::2], heads[..., 1::2]
        return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2)


torch.manual_seed(0)
projections = [nn.Linear(16, 16, bias=False) for _ in "qkv"]
rotary = Rotary(8)
tokens = torch.randn(2, 6, 16)
q, k, v = (layer(tokens).unflatten(-1, (2, 8)).transpose(1, 2) for layer in projections)
future = torch.full((6, 6), -torch.inf).triu(1)
weights = (rotary(q) @ rotary(k).mT * 8**-0.5 + future).softmax(-1)
print(f"{(weights @ v).abs().sum().item():.5f}")
