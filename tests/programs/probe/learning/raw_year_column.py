"""One feature is a raw time stamp, in a Dataset.

expect: does-not-learn
mentions: column 3
"""

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

torch.manual_seed(0)
rng = np.random.default_rng(0)


class Readings(Dataset):
    def __init__(self, n):
        signal = rng.normal(size=(n, 3))
        year = rng.uniform(1990, 2020, (n, 1))
        self.x = np.hstack([signal, year]).astype("float32")  # cause
        # fixed: self.x = np.hstack([signal, (year - 2005) / 9]).astype("float32")
        self.y = (signal[:, 0] > signal[:, 1]).astype("int64")

    def __len__(self):
        return len(self.y)

    def __getitem__(self, i):
        return self.x[i], self.y[i]


net = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 2))
opt = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9)
loader = DataLoader(Readings(640), batch_size=32, shuffle=True)
for _ in range(6):
    for a, b in loader:
        loss = nn.functional.cross_entropy(net(a), b)
        opt.zero_grad()
        loss.backward()
        opt.step()
