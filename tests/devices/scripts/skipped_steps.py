"""A healthy loop whose scaler starts too high, and so skips steps early and late."""

import torch
from kit import device
from torch import nn

model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), 1e-4)
scaler = torch.amp.GradScaler(device, init_scale=2.0**126, growth_interval=2)
for _ in range(40):
    optimizer.zero_grad()
    scaler.scale(model(torch.randn(16, 8).to(device) * 9).square().mean()).backward()
    scaler.step(optimizer)
    scaler.update()
print(scaler.get_scale() < 2.0**126)
