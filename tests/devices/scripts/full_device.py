"""A skipped NaN batch, on a device with a quarter more memory than the step needs."""

import torch
from kit import device, meter
from torch import nn


class Net(nn.Sequential):
    def forward(self, x):
        return super().forward(x / x.std(1, keepdim=True))  # cause


model = Net(*(one for _ in range(12) for one in (nn.Linear(64, 64), nn.ReLU()))).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
rows = 1 << 18 if device == "cuda" else 1 << 12
for step in range(10):
    x = torch.randn(rows, 64)
    x[3] *= step not in (6, 9)
    x = x.to(device)
    loss = model(x).square().mean()
    if torch.isfinite(loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    del loss
    if step == 4:
        meter.limit(int(meter.peak() * 1.25))
print("finished")
