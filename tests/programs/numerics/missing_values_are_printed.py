"""What is printed holds NaN for a missing value, an absent class or a masked score."""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Linear(4, 3)
x = torch.randn(6, 4)
with torch.no_grad():
    out = net(x)
    print(out.masked_fill(out < 0, float("nan")))
    guess, labels = out.argmax(1), torch.zeros(6).long()
    print(
        torch.bincount(labels[guess == labels], minlength=3) / torch.bincount(labels, minlength=3)
    )
    print(torch.stack([out[labels == c].mean() for c in range(3)]))
    print(out.masked_fill(out < 0, -torch.inf))
    x[0, 0] = torch.nan
    print(net(x))
