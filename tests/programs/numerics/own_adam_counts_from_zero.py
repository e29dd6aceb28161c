"""The script's own Adam corrects its bias by 1 - beta ** 0 in the first update.

expect: non-finite-update
mentions: the number 0
"""

import torch
from torch import nn

torch.manual_seed(0)


class Adam(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 1e-2})

    @torch.no_grad()
    def step(self):
        for p in self.param_groups[0]["params"]:
            s = self.state[p]
            if not s:
                s.update(t=0, m=torch.zeros_like(p), v=torch.zeros_like(p))
                # fixed: s.update(t=1, m=torch.zeros_like(p), v=torch.zeros_like(p))
            s["m"].lerp_(p.grad, 0.1)
            s["v"].lerp_(p.grad**2, 0.001)
            m = s["m"] / (1 - 0.9 ** s["t"])  # cause
            v = s["v"] / (1 - 0.999 ** s["t"])  # cause
            p.addcdiv_(m, v.sqrt() + 1e-8, value=-1e-2)
            s["t"] += 1


net = nn.Linear(6, 2)
opt = Adam(net.parameters())
for _step in range(10):
    x = torch.randn(16, 6)
    loss = nn.functional.mse_loss(net(x), x[:, :2])
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
