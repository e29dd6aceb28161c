"""A higher rate would only learn these few random labels by heart."""

import torch
from torch import nn

torch.manual_seed(0)
x, y = torch.randn(48, 20), torch.randint(0, 3, (48,))
net = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 3))
optimizer = torch.optim.AdamW(net.parameters(), lr=1e-5)
for _ in range(70):
    optimizer.zero_grad()
    nn.functional.cross_entropy(net(x), y).backward()
    optimizer.step()
