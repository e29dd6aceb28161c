"""A late NaN comes from autograd.grad, whose gradients the script gives to an optimizer.

expect: non-finite-gradient
mentions: step 41
"""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
params = list(net.parameters())
opt = torch.optim.Adam(params)
for i in range(60):
    x = torch.randn(8, 4)
    if i == 41:
        x[1] = x[0]
    z = net(x)
    loss = ((z[1:] - z[:-1]) ** 2).sum(-1).sqrt().mean()  # cause
    # fixed: loss = (((z[1:] - z[:-1]) ** 2).sum(-1) + 1e-9).sqrt().mean()
    for p, g in zip(params, torch.autograd.grad(loss, params), strict=False):
        p.grad = g
    opt.step()
print(loss.item())
