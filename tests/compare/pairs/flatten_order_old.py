import numpy as np
import torch
from torch import nn

rng = np.random.default_rng(0)
net = nn.Sequential(
    nn.Conv2d(1, 3, 3, bias=False),
    nn.Tanh(),
    nn.AvgPool2d(2),
    nn.Flatten(),
    nn.Linear(27, 2, bias=False),
)
net[0].weight.data = torch.tensor(rng.normal(size=(3, 1, 3, 3)), dtype=torch.float32)
net[4].weight.data = torch.tensor(rng.normal(size=(2, 27)), dtype=torch.float32)
x = torch.tensor(rng.normal(size=(4, 1, 8, 8)), dtype=torch.float32)
print(f"{net(x).square().mean().item():.5f}")
