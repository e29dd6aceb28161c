"""The script resumes by itself. The optimizer's moments are saved, and never loaded.

expect: resume
mentions: `optimizer`
"""

from pathlib import Path

import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(64, 6)
y = x.sum(1, keepdim=True).tanh()
model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)  # cause
file, first = Path("runs/last.pt"), 0
file.parent.mkdir(exist_ok=True)
if file.exists():
    saved = torch.load(file)
    model.load_state_dict(saved["model"])
    # added: optimizer.load_state_dict(saved["optimizer"])
    first = saved["epoch"] + 1
for epoch in range(first, 12):
    for inputs, targets in zip(x.split(16), y.split(16), strict=True):
        loss = nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
    torch.save(state, "runs/draft.pt")
    Path("runs/draft.pt").replace(file)
