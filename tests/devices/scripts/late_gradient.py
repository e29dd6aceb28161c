"""The root of an exact 0 at step 50, beside dropout: the loss is finite and the gradient is not."""

import torch
from kit import device
from torch import nn

model = nn.Sequential(nn.Linear(8, 16, bias=False), nn.Dropout(0.5), nn.Linear(16, 4, bias=False))
model.to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.001)
for step in range(52):
    x = torch.randn(16, 8)
    x[3] *= step != 50
    loss = model(x.to(device)).square().sum(1).sqrt().mean()  # cause
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step >= 49:
        print([weight.sum().item() for weight in model.parameters()])
print(torch.rand(2).tolist(), torch.rand(2, device=device).tolist())
