"""The moving average is the model's own state, not a copy of it.

expect: aliased-average
mentions: the model itself
"""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
average = model.state_dict()
# fixed: average = {name: tensor.clone() for name, tensor in model.state_dict().items()}
for _ in range(4):
    loss = (model(torch.randn(8, 4)) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for name, weight in model.named_parameters():
        average[name].mul_(0.9).add_(weight.data, alpha=0.1)  # cause
        weight.data.add_(weight.data, alpha=-1e-4)  # decay, and no average
print(loss.item())
