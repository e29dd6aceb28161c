"""Four micro-batches make an update, and their means are summed.

expect: accumulation
mentions: not divided
"""

import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(256, 6)
model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 2))
optimizer = torch.optim.SGD(model.parameters(), 0.2, momentum=0.5)
criterion = nn.CrossEntropyLoss()
for _ in range(4):
    for number, inputs in enumerate(x.split(8), 1):
        loss = criterion(model(inputs), (inputs[:, 0] > inputs[:, 1]).long())  # cause
        # added: loss = loss / 4
        loss.backward()
        if number % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
