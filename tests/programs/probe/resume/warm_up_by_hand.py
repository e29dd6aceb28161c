"""The rate follows a count of steps that the checkpoint does not hold.

expect: resume
mentions: rate
"""

import os

import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(64, 6)
model = nn.Linear(6, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
first = updates = 0
if os.path.exists("last.pt"):
    saved = torch.load("last.pt")  # cause
    model.load_state_dict(saved["model"])
    first = saved["epoch"]
    # added: updates = 4 * first
for epoch in range(first, 10):
    for inputs in x.split(16):
        updates += 1
        optimizer.param_groups[0]["lr"] = 0.1 * min(1, updates / 8)
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs), inputs[:, :1]).backward()
        optimizer.step()
    torch.save({"model": model.state_dict(), "epoch": epoch + 1}, "last.pt")
