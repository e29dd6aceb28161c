"""The head is frozen in place of the body, and the optimizer holds only the head.

expect: untrained-weights
mentions: is frozen
"""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
model[2].requires_grad_(False)  # cause
# fixed: model[0].requires_grad_(False)
optimizer = torch.optim.SGD(model[2].parameters(), 0.1)
for _ in range(8):
    loss = (model(torch.randn(8, 4)) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
