"""One term of an einsum has another letter for the batch.

expect: mixed-batch
mentions: bt,ctd->bd
"""

import torch
from torch import nn

torch.manual_seed(0)


class Pool(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.out = nn.Linear(4, 1), nn.Linear(4, 2)

    def forward(self, x):
        w = self.a(x).squeeze(-1).softmax(-1)
        return self.out(torch.einsum("bt,ctd->bd", w, x))  # cause
        # fixed: return self.out(torch.einsum("bt,btd->bd", w, x))


net = Pool()
opt = torch.optim.Adam(net.parameters())
for x in torch.randn(10, 12, 5, 4):
    opt.zero_grad()
    nn.functional.cross_entropy(net(x), (x[:, 0, 0] > 0).long()).backward()
    opt.step()
