"""Every worker has a copy of the augmentation's generator.

expect: repeated-randomness
mentions: 2 workers; noise
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

torch.manual_seed(0)


class Jittered(Dataset):
    def __init__(self):
        self.points = torch.randn(48, 4)
        self.noise = torch.Generator().manual_seed(1)  # cause
        # fixed: self.noise = None

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        return self.points[index] + torch.randn(4, generator=self.noise)


model = nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters())
for x in DataLoader(Jittered(), 8, num_workers=2, multiprocessing_context="fork"):
    optimizer.zero_grad()
    F.mse_loss(model(x), x[:, :1]).backward()
    optimizer.step()
print(next(model.parameters()).sum().item())
