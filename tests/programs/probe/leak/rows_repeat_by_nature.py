"""Parity has 32 possible rows, the first bit is a task of its own, and training is scored too."""

import torch
from torch import nn

torch.manual_seed(0)
x = torch.randint(2, (400, 5)).float()
y = x[:, 0].long()
model = nn.Linear(5, 2)
optimizer = torch.optim.Adam(model.parameters(), 0.1)
for _ in range(30):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x[:300]), y[:300]).backward()
    optimizer.step()
with torch.no_grad():
    for rows in (slice(300), slice(300, None)):
        print((model(x[rows]).argmax(1) == y[rows]).float().mean())
