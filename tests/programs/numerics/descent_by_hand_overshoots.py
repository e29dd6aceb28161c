"""A descent that is written by hand overshoots further at each step.

expect: divergence
mentions: diverged
"""

import torch

torch.manual_seed(0)
x = torch.randn(32, 5)
model = torch.nn.Linear(5, 1)
for _ in range(40):
    model.zero_grad()
    loss = (model(x) - x[:, :1]).square().mean()
    loss.backward()
    for weight in model.parameters():
        weight.data -= 5.0 * weight.grad  # cause
        # fixed: weight.data -= 0.1 * weight.grad
print(loss.item())
