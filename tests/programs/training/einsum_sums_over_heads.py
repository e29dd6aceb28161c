"""An einsum sums over the heads of a weight, of which there are as many as samples."""

import torch
from torch import nn

torch.manual_seed(0)


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.randn(12, 4, 2) / 8)

    def forward(self, x):
        return torch.einsum("btd,kdc->bc", x, self.w)


net = Heads()
opt = torch.optim.Adam(net.parameters())
for x in torch.randn(10, 12, 5, 4):
    opt.zero_grad()
    nn.functional.cross_entropy(net(x), (x[:, 0, 0] > 0).long()).backward()
    opt.step()
