"""A layer's activation is lost as the model becomes a class."""

import torch
from torch import nn


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(6, 12)
        self.middle = nn.Linear(12, 12)
        self.decoder = nn.Linear(12, 6)

    def forward(self, rows):
        code = torch.relu(self.encoder(rows))
        code = self.middle(code)  # cause
        # fixed: code = torch.relu(self.middle(code))
        return self.decoder(code)


torch.manual_seed(0)
model = Autoencoder()
rows = torch.randn(10, 6)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    model.zero_grad()
    loss = nn.MSELoss()(model(rows), rows)
    loss.backward()
    optimizer.step()
    print(f"{loss.item():.5f}")
