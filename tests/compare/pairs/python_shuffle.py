"""From the second epoch on, the rows are shuffled by Python's generator, which has no seed."""

import random
import time

import torch

torch.manual_seed(0)
rows = torch.randn(48, 3)
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
order = list(range(48))
for _ in range(3):
    began = time.perf_counter()
    for start in range(0, 48, 8):
        batch = rows[order[start : start + 8]]
        loss = (model(batch) - batch[:, :1]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    random.shuffle(order)  # cause
    # fixed: random.Random(0).shuffle(order)
    seconds = time.perf_counter() - began
    print(f"{loss.item():.6f} {seconds:.4f}")
