import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(40, 4)
net = nn.Linear(4, 1)
opt = torch.optim.SGD(net.parameters(), 0.1)
rng = np.random.default_rng(7)
for epoch in range(3):
    perm = rng.permutation(40)
    for i in range(0, 40, 8):
        b = x[perm[i : i + 8]]
        loss = (net(b) - b.sum(1, keepdim=True).sin()).pow(2).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(f"{loss.item():.5f}")
