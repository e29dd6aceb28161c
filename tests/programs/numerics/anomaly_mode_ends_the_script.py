"""With detect_anomaly on, the backward pass raises before the gradients are there.

expect: non-finite-gradient
mentions: sqrt at 0
"""

import torch
from torch import nn

torch.manual_seed(0)
torch.autograd.set_detect_anomaly(True)
net = nn.Linear(6, 3)
opt = torch.optim.Adam(net.parameters(), 1e-2)
for _step in range(10):
    z = net(torch.randn(8, 6))
    d = (z[:, None] - z[None]).pow(2).sum(-1).sqrt()  # cause
    # fixed: d = ((z[:, None] - z[None]).pow(2).sum(-1) + 1e-9).sqrt()
    loss = (d - 1).abs().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
