"""In a worker, NumPy takes the log of the -1 that stands for a missing reading.

expect: non-finite-value
mentions: NaN
"""

import torch
from data import Readings

model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for batch in torch.utils.data.DataLoader(Readings(), 4, num_workers=1):
    loss = torch.nn.functional.mse_loss(model(batch["x"]), batch["y"])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
