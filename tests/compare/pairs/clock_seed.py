"""The seed of the augmentation is taken from the clock."""

import random
import time

import torch

torch.manual_seed(0)


class Jitter:
    def __init__(self):
        seed = time.time_ns() % 100_000  # cause
        # fixed: seed = 5
        self.random = random.Random(seed)  # cause

    def __call__(self, batch):
        return batch * self.random.uniform(0.8, 1.2)


jitter, model = Jitter(), torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(4):
    loss = model(jitter(torch.randn(8, 3))).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{loss.item():.6f}")
