"""A helper hands its encoder over in eval mode, and nothing switches it back.

expect: wrong-mode
mentions: eval mode; batch normalisation
"""

import torch
from torch import nn

torch.manual_seed(0)


def make_encoder():
    encoder = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 8))
    return encoder.eval()  # cause


model = nn.Sequential(make_encoder(), nn.Linear(8, 1))
# added: model.train()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(6):
    loss = (model(torch.randn(8, 4)) - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
