"""The NaN is made in the first turn of a sampling loop, and read only after the last.

expect: non-finite-value
mentions: a result; denominator; ends at 0
"""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).eval()
signal = torch.linspace(1, 0, 10)  # cause
# added: signal = signal.clamp(min=1e-3)
with torch.no_grad():
    x = torch.randn(2, 4)
    for t in range(9, 0, -1):
        noise = model(x)
        clean = (x - (1 - signal[t]).sqrt() * noise) / signal[t].sqrt()
        x = signal[t - 1].sqrt() * clean + (1 - signal[t - 1]).sqrt() * noise
print(x.mean().item())
