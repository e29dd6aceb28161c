"""The small MLP in a loop as it is usually written, with all that surrounds the update."""

from itertools import chain, repeat

import torch
from clock import DEVICE, timed_steps
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
model = nn.Sequential(
    nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1600)
data = TensorDataset(torch.randn(8192, 64), torch.randint(0, 10, (8192,)))
batches = chain.from_iterable(repeat(DataLoader(data, 128, shuffle=True)))
total = right = 0
for _ in timed_steps(1500, warm_up=100):
    x, y = (tensor.to(DEVICE) for tensor in next(batches))
    optimizer.zero_grad()
    logits = model(x)
    loss = nn.functional.cross_entropy(logits, y)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    total += loss.item()
    right += (logits.argmax(1) == y).sum().item()
