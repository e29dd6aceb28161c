"""Features are computed once, with a graph, and used in every pass.

expect: freed-graph
mentions: computed once
"""

import torch
from torch import nn

torch.manual_seed(0)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 8)

    def forward(self, x):
        return self.layer(x).tanh()


encoder, head, x = Encoder(), nn.Linear(8, 1), torch.randn(32, 4)
optimizer = torch.optim.Adam(head.parameters())
features = encoder(x)  # cause
# fixed: features = encoder(x).detach()
for _ in range(6):
    optimizer.zero_grad()
    nn.functional.mse_loss(head(features), x[:, :1]).backward()
    optimizer.step()
