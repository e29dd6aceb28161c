"""The script's own optimizer divides 0 by 0 in the rows of a table that got no gradient.

expect: non-finite-update
mentions: denominator
"""

import torch
from torch import nn

torch.manual_seed(0)


class Rms(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                v = self.state[p].setdefault("v", torch.zeros_like(p))
                v.mul_(0.9).addcmul_(p.grad, p.grad, value=0.1)
                p.sub_(group["lr"] * p.grad / v.sqrt())  # cause
                # fixed: p.sub_(group["lr"] * p.grad / (v.sqrt() + 1e-8))


net = nn.Sequential(nn.Embedding(50, 8), nn.Flatten(), nn.Linear(24, 2))
opt = Rms(net.parameters(), 1e-2)
for _step in range(6):
    ids = torch.randint(0, 50, (4, 3))
    loss = nn.functional.cross_entropy(net(ids), ids[:, 0] % 2)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
