"""The script skips a NaN batch, which BatchNorm has already taken into its running mean.

expect: non-finite-value
mentions: step 3; log of a negative
"""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 1))
opt = torch.optim.Adam(net.parameters(), 1e-2)
X = torch.rand(320, 6) + 0.1
X[100, 2] = -1
for rows in torch.arange(320).split(32):
    x = X[rows].log()  # cause
    # fixed: x = X[rows].clamp_min(0.1).log()
    loss = nn.functional.mse_loss(net(x), X[rows, :1])
    if torch.isnan(loss):
        continue
    opt.zero_grad()
    loss.backward()
    opt.step()
net.eval()
with torch.no_grad():
    print(nn.functional.mse_loss(net(X[:32].log()), X[:32, :1]).item())
