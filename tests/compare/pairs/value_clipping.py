"""Gradients are clipped by their values, where they were clipped by their norm."""

import torch
from torch import nn


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRU(3, 8, batch_first=True)
        self.out = nn.Linear(8, 1)

    def forward(self, sequence):
        _, last = self.cell(sequence)
        return self.out(last[0]).squeeze(-1)


def update(model, optimizer, loss):
    model.zero_grad()
    loss.backward()
    nn.utils.clip_grad_value_(model.parameters(), 1.0)  # cause
    # fixed: nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
    optimizer.step()


torch.manual_seed(0)
reader = Reader()
descent = torch.optim.SGD(reader.parameters(), lr=0.1)
for _ in range(5):
    batch = torch.randn(6, 5, 3)
    cost = nn.functional.mse_loss(reader(batch), batch.flatten(1).sum(1) * 3)
    update(reader, descent, cost)
    print(f"{cost.item():.4f}")
