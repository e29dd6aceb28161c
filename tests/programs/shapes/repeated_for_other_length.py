"""A summary is repeated 10 times to rebuild a sequence of 12 steps.

expect: shape-mismatch
mentions: 10; 12
"""

import torch
from torch import nn

torch.manual_seed(0)
encoder, decoder = nn.GRU(3, 8, batch_first=True), nn.GRU(8, 3, batch_first=True)
x = torch.randn(4, 12, 3)
summary = encoder(x)[1][-1, :, None]
steps = summary.repeat(1, 10, 1)  # cause
# fixed: steps = summary.repeat(1, 12, 1)
print((decoder(steps)[0] - x).square().mean().item())
