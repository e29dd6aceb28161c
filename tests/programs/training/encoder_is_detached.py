"""An untrained encoder is in the optimizer, and its features are detached.

expect: no-gradient
"""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
encoder, head = nn.Sequential(nn.Linear(4, 8), nn.ReLU()), nn.Linear(8, 1)
optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()])
for x in torch.randn(6, 16, 4):
    features = encoder(x).detach()  # cause
    # fixed: features = encoder(x)
    optimizer.zero_grad()
    F.mse_loss(head(features), x[:, :1]).backward()
    optimizer.step()
print(head.bias.item())
