"""A discriminator is shown the spread of its whole batch, on purpose.

flags: --only samples-mix
"""

import torch
from torch import nn

torch.manual_seed(0)


class Discriminator(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Conv1d(1, 4, 3), nn.Linear(5, 1)

    def forward(self, signals):
        features = self.body(signals).relu().mean(2)
        return self.head(torch.cat([features, features.std(0).mean().expand(len(signals), 1)], 1))


model = Discriminator()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
criterion = nn.BCEWithLogitsLoss()
for _ in range(5):
    loss = criterion(model(torch.randn(8, 1, 12)), torch.ones(8, 1))
    loss = loss + criterion(model(torch.rand(8, 1, 12)), torch.zeros(8, 1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
