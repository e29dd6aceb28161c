"""Adam becomes AdamW, which decays the weights unless it is told not to."""

import time

import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4)
        self.head = nn.Linear(144, 2)

    def forward(self, images):
        return self.head(self.norm(self.conv(images)).clamp(min=0).flatten(1))


def optimizer_for(model):
    return torch.optim.AdamW(model.parameters(), lr=1e-2, foreach=True)  # cause
    # fixed: return torch.optim.AdamW(model.parameters(), lr=1e-2, foreach=True, weight_decay=0.0)


def main():
    torch.manual_seed(0)
    images = torch.randn(64, 1, 8, 8)
    labels = images.flatten(1).sum(1).gt(0).long()
    model = Net()
    optimizer = optimizer_for(model)
    began = time.time()
    for epoch in range(5):
        for batch, target in zip(images.split(16), labels.split(16), strict=True):
            optimizer.zero_grad()
            loss = F.nll_loss(F.log_softmax(model(batch), 1), target)
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch} loss {loss.item():.5f} in {time.time() - began:.3f} s")


main()
