"""The average of the weights uses `lerp`, whose weight is that of the new value."""

import torch
from torch import nn

DECAY = 0.9


def update(average, model):
    for name, weight in model.state_dict().items():
        average[name].lerp_(weight, DECAY)  # cause
        # fixed: average[name].lerp_(weight, 1 - DECAY)


torch.manual_seed(0)
model = nn.Linear(5, 2)
average = {name: weight.clone() for name, weight in model.state_dict().items()}
inputs, targets = torch.randn(16, 5), torch.randn(16, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(25):
    (model(inputs) - targets).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    update(average, model)
model.load_state_dict(average)
print(f"ema loss {(model(inputs) - targets).square().mean().item():.5f}")
