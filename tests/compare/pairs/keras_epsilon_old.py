import numpy as np
import torch
from torch import nn

rng = np.random.default_rng(0)
a, b = (rng.normal(size=s).astype("float32") * 0.5 for s in [(4, 8), (8, 1)])
x = rng.normal(1, 2, (48, 4)).astype("float32")
y = x[:, :1] - x[:, 1:2]
net = nn.Sequential(nn.Linear(4, 8, False), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 1, False))
net[0].weight.data, net[3].weight.data = torch.tensor(a.T), torch.tensor(b.T)
opt = torch.optim.SGD(net.parameters(), 0.05)
for _ in range(2):
    for i in range(0, 48, 16):
        out = net(torch.tensor(x[i : i + 16]))
        loss = nn.functional.mse_loss(out, torch.tensor(y[i : i + 16]))
        opt.zero_grad()
        loss.backward()
        opt.step()
print(f"{net[3].weight.sum().item():.5f}")
