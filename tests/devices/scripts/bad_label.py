"""Labels run to 4, and the head has 4 outputs."""

import torch
from kit import device
from torch import nn

model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4)).to(device)  # cause
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(5):
    x, y = torch.randn(32, 8).to(device), torch.randint(5, (32,)).to(device)
    loss = nn.functional.cross_entropy(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
