"""A blank sample in the middle of an evaluation whose total is read only at the end."""

import torch
from kit import device
from torch import nn

model = nn.Linear(8, 4).to(device).eval()
total = 0
with torch.no_grad():
    for batch in range(20):
        x, y = torch.randn(16, 8), torch.randint(4, (16,))
        x[3] *= batch != 12
        x = x.to(device)
        x = x / x.norm(dim=1, keepdim=True)  # cause
        total += nn.functional.cross_entropy(model(x), y.to(device))
print(total.item())
