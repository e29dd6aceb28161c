"""A layer norm is written out, with PyTorch's default of the unbiased variance."""

import torch
from torch import nn


class Norm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))
        self.shift = nn.Parameter(torch.zeros(width))

    def forward(self, h):
        centre = h.mean(-1, keepdim=True)
        spread = h.var(-1, keepdim=True)  # cause
        # fixed: spread = h.var(-1, keepdim=True, unbiased=False)
        unit = (h - centre) / (spread + 1e-5).sqrt()
        return unit * self.gain + self.shift


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm, self.down = nn.Linear(8, 24), Norm(24), nn.Linear(24, 3)

    def forward(self, rows):
        return self.down(nn.functional.gelu(self.norm(self.up(rows))))


torch.manual_seed(1)
model = Classifier()
rows = torch.randn(48, 8)
labels = torch.randint(3, (48,))
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
for step in range(6):
    picked = model(rows).log_softmax(1)[torch.arange(48), labels]
    value = -picked.mean()
    value.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {value:.5f}")
