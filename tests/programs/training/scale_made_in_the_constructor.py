"""A function of a weight is computed in the constructor, and not in each pass.

expect: freed-graph
mentions: computed once
"""

import torch
from torch import nn

torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale, self.out = nn.Parameter(torch.zeros(1)), nn.Linear(3, 3)
        self.scale = self.log_scale.exp()  # cause
        # fixed: self.scale = 1

    def forward(self, x):
        return self.out(x) * self.scale


net = Net()
optimizer = torch.optim.Adam(net.parameters())
for x in torch.randn(6, 4, 3):
    optimizer.zero_grad()
    nn.functional.mse_loss(net(x), x).backward()
    optimizer.step()
