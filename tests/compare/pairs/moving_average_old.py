import copy

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Linear(5, 2)
ema = copy.deepcopy(net)
opt = torch.optim.SGD(net.parameters(), 0.1)
x, y = torch.randn(16, 5), torch.randn(16, 2)
for _ in range(25):
    opt.zero_grad()
    nn.functional.mse_loss(net(x), y).backward()
    opt.step()
    for e, p in zip(ema.parameters(), net.parameters(), strict=True):
        e.data.mul_(0.9).add_(p.data, alpha=0.1)
print(f"ema loss {nn.functional.mse_loss(ema(x), y).item():.5f}")
