"""A checkpoint in mid-epoch holds no place in the data, so the epoch's first batches come twice.

expect: resume
mentions: first batches
"""

import itertools
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
x = torch.randn(160, 6)
loader = DataLoader(TensorDataset(x, (x[:, 0] > 0).long()), batch_size=16)
model = nn.Linear(6, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.3)
done = 0
if Path("state.pt").is_file():
    weights, done = torch.load("state.pt")  # cause
    model.load_state_dict(weights)
batches = itertools.cycle(loader)
# fixed: batches = itertools.islice(itertools.cycle(loader), done, None)
for step, (inputs, labels) in zip(range(done, 60), batches, strict=False):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()
    if step % 15 == 14:
        torch.save((model.state_dict(), step + 1), "state.pt")
