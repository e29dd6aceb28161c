"""The gradients come from autograd.grad, and are applied by hand.

expect: non-finite-gradient
mentions: sqrt at 0
"""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
params = list(net.parameters())
for _i in range(10):
    z = net(torch.randn(8, 4))
    loss = ((z[:, None] - z[None]) ** 2).sum(-1).sqrt().mean()  # cause
    # fixed: loss = (((z[:, None] - z[None]) ** 2).sum(-1) + 1e-9).sqrt().mean()
    grads = torch.autograd.grad(loss, params)
    with torch.no_grad():
        for p, g in zip(params, grads, strict=False):
            p -= 0.1 * g
    print(loss.item())
