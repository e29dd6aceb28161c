"""Labels are taken from the unshuffled table.

expect: does-not-learn
mentions: not paired
"""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
rng = np.random.default_rng(0)
table = rng.normal(size=(800, 5))
grade = (table[:, 0] - table[:, 2] > 0).astype("int64")
rows = rng.permutation(800)[:640]
x = torch.tensor(table[rows], dtype=torch.float32)  # cause
y = torch.tensor(grade[:640])  # cause
# fixed: y = torch.tensor(grade[rows])
net = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2))
opt = torch.optim.Adam(net.parameters(), lr=1e-2)
for _ in range(6):
    for a, b in zip(x.split(32), y.split(32), strict=True):
        opt.zero_grad()
        nn.functional.cross_entropy(net(a), b).backward()
        opt.step()
