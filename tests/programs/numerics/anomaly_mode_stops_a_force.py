"""With detect_anomaly on, the derivative that gives the forces raises.

expect: non-finite-gradient
mentions: sqrt at 0
"""

import torch
from torch import nn

torch.manual_seed(0)
torch.autograd.set_detect_anomaly(True)
net = nn.Sequential(nn.Linear(1, 8), nn.SiLU(), nn.Linear(8, 1))
opt = torch.optim.Adam(net.parameters())
for _i in range(4):
    pos = torch.randn(5, 3, requires_grad=True)
    d = (pos[:, None] - pos[None]).pow(2).sum(-1, keepdim=True).sqrt()  # cause
    # fixed: d = ((pos[:, None] - pos[None]).pow(2).sum(-1, keepdim=True) + 1e-6).sqrt()
    force = -torch.autograd.grad(net(d).sum(), pos, create_graph=True)[0]
    loss = force.pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
