"""He's initialisation is written out, with the fan-out in place of the fan-in."""

import math
from itertools import pairwise

import torch
from torch import nn


class Perceptron(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        self.apply(self.reset)

    def reset(self, module):
        if isinstance(module, nn.Linear):
            deviation = math.sqrt(2 / module.weight.shape[0])  # cause
            # fixed: deviation = math.sqrt(2 / module.weight.shape[1])
            module.weight.data.normal_(0, deviation)
            module.bias.data.fill_(0)

    def forward(self, h):
        for layer in self.layers[:-1]:
            h = layer(h).relu()
        return self.layers[-1](h)


torch.manual_seed(0)
model = Perceptron([9, 30, 30, 2])
inputs = torch.randn(16, 9)
targets = torch.randn(16, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
for _ in range(3):
    optimizer.zero_grad()
    cost = (model(inputs) - targets).square().mean()
    cost.backward()
    optimizer.step()
    print(f"{cost.item():.5f}")
