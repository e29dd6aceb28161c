"""The collator, in a worker, divides a silent clip by its peak.

expect: non-finite-value
mentions: denominator
"""

import torch
from data import Clips, collate
from torch.utils.data import DataLoader

torch.manual_seed(0)
model = torch.nn.Linear(5, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x, y in DataLoader(Clips(), 4, collate_fn=collate, num_workers=1):
    loss = torch.nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
