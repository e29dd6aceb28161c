"""The usual loop, with a batch of 9.6 MB and a blank image at step 6."""

import torch
from kit import device
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __len__(self):
        return 16 * 8

    def __getitem__(self, number):
        return torch.rand(3, 224, 224) * (number != 100), number % 4


class Net(nn.Linear):
    def forward(self, x):
        x = x.mean((2, 3))
        return super().forward(x / x.norm(dim=1, keepdim=True))  # cause


model = Net(3, 4).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for x, y in DataLoader(Images(), 16):
    x, y = x.to(device), y.to(device)
    loss = nn.functional.cross_entropy(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
