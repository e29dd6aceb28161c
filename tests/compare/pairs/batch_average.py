"""Accuracy is taken in batches, and the short last one counts as much as the others."""

import torch
from torch import nn


@torch.no_grad()
def accuracy(model, inputs, labels, size=16):
    shares, sizes = [], []
    for batch, answers in zip(inputs.split(size), labels.split(size), strict=True):
        hits = model(batch).max(1).indices.eq(answers).sum().item()
        shares.append(hits / len(batch))  # cause
        sizes.append(len(batch))
    return sum(shares) / len(shares)  # cause
    # fixed: return sum(a * b for a, b in zip(shares, sizes)) / sum(sizes)


torch.manual_seed(0)
inputs = torch.randn(130, 5)
labels = (inputs[:, 0] + inputs[:, 1].square()).gt(1).long()
model = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2))
optimizer, criterion = torch.optim.Adam(model.parameters(), lr=0.03), nn.CrossEntropyLoss()
for _ in range(12):
    criterion(model(inputs[:80]), labels[:80]).backward()
    optimizer.step()
    optimizer.zero_grad()
score = accuracy(model, inputs[80:], labels[80:])
print(f"accuracy {score:.4f}")
