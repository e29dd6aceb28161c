import numpy as np
import torch
from torch import nn

rng = np.random.default_rng(1)
table = (0.02 * rng.normal(size=(11, 8))).astype("float32")
kernel = rng.normal(size=(8, 4)).astype("float32")
net = nn.Sequential(nn.Embedding(11, 8), nn.LayerNorm(8), nn.Linear(8, 4, bias=False))
net[0].weight.data = torch.tensor(table)
net[2].weight.data = torch.tensor(kernel.T)
print(net(torch.tensor([[1, 5, 7], [2, 2, 9]])).logsumexp(-1).sum().item())
