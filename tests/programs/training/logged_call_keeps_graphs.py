"""A second call of the model, which no loss comes of, is logged with its graph.

expect: retained-graphs
"""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 3))
opt = torch.optim.Adam(net.parameters())
log = {"loss": [], "conf": []}
for _step in range(80):
    x, y = torch.randn(32, 8), torch.randint(0, 3, (32,))
    loss = nn.functional.cross_entropy(net(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    log["loss"].append(loss.item())
    log["conf"].append(net(x).softmax(1).max(1).values.mean())  # cause
    # fixed: log["conf"].append(net(x).softmax(1).max(1).values.mean().item())
