"""A hand-written backward divides by a value that is 0 at step 5."""

import torch
from kit import device
from torch import nn


class Magnitude(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.abs()

    @staticmethod
    def backward(ctx, incoming):
        (x,) = ctx.saved_tensors
        return incoming * x / x.abs()  # cause


class Net(nn.Linear):
    def forward(self, x):
        return Magnitude.apply(super().forward(x))


model = Net(8, 4, bias=False).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.001)
for step in range(7):
    x = torch.randn(16, 8)
    x[3] *= step != 5
    loss = model(x.to(device)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
