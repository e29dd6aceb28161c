"""The noise is not handed to the helper that corrupts the samples, so it draws its own.

expect: noise-drawn-twice
"""

import torch
from torch import nn

torch.manual_seed(0)
data = torch.randn(512, 1) * torch.linspace(-1, 1, 8)
model = nn.Sequential(nn.Linear(9, 32), nn.SiLU(), nn.Linear(32, 8))
optimizer = torch.optim.Adam(model.parameters(), 0.01)


def corrupt(clean, level, noise=None):
    if noise is None:
        noise = torch.randn_like(clean)
    return (1 - level).sqrt() * clean + level.sqrt() * noise


for _ in range(60):
    clean, level = data[torch.randint(512, (64,))], torch.rand(64, 1)
    noise = torch.randn_like(clean)
    noisy = corrupt(clean, level)  # cause
    # fixed: noisy = corrupt(clean, level, noise)
    optimizer.zero_grad()
    nn.functional.mse_loss(model(torch.cat([noisy, level], 1)), noise).backward()
    optimizer.step()
