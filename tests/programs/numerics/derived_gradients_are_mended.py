"""autograd.grad gives a sparse gradient, none at all, and NaNs that the script mends."""

import torch
from torch import nn

torch.manual_seed(0)
table, unused = nn.Embedding(10, 3, sparse=True), nn.Linear(2, 2)
size = table(torch.tensor([1, 2])).pow(2).sum()
print(torch.autograd.grad(size, [table.weight, unused.weight], allow_unused=True)[1])

net = nn.Linear(4, 3)
params = list(net.parameters())
for _i in range(3):
    z = net(torch.randn(8, 4)).relu()
    loss = (z * (z > 0.5)).pow(0.5).mean()
    grads = torch.autograd.grad(loss, params)
    with torch.no_grad():
        for p, g in zip(params, grads, strict=False):
            p -= 0.1 * g.nan_to_num(0, 0, 0)
print(loss.item())
