"""Healthy loops that never read a number. Prints the waits for the device in a usual step."""

import json
from statistics import median_low

import torch
from kit import device, meter
from torch import nn

model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Dropout(), nn.Linear(8, 4)).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
scaler = torch.amp.GradScaler(device)
x, y = torch.randn(16, 8).to(device), torch.randint(4, (16,)).to(device)


def plain(passes=1):
    optimizer.zero_grad()
    for _ in range(passes):
        nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()


def with_closure():
    optimizer.zero_grad()
    optimizer.step(lambda: nn.functional.cross_entropy(model(x), y).backward())


def accumulated():
    plain(passes=3)


def scaled():
    optimizer.zero_grad()
    scaler.scale(nn.functional.cross_entropy(model(x), y)).backward()
    scaler.step(optimizer)
    scaler.update()


@torch.no_grad()
def evaluation():
    return nn.functional.cross_entropy(model(x), y)


waits = {}
for step in (plain, with_closure, accumulated, scaled, evaluation):
    model.train(step is not evaluation)
    waits[step.__name__] = median_low([meter.waits_in(step) for _ in range(20)])
print(json.dumps(waits))
