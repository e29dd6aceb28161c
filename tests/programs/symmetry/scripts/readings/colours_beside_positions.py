"""Colours have three columns as positions do, and only the positions turn.

expect: componentwise-nonlinearity
flags: --group E3
reads: colours=invariant pos=point 1=vector
"""

import torch
from torch import nn

torch.manual_seed(0)
embed, weigh = nn.Linear(3, 4), nn.Linear(5, 1)


def pull(colours, pos):
    h, offset = embed(colours - colours.mean(0)), pos[:, None] - pos[None]
    pairs = torch.cat([h[:, None] * h[None], offset.square().sum(-1, keepdim=True)], -1)
    offset = offset.relu()  # cause
    # fixed:
    return (offset * weigh(pairs)).sum(1)


pull(torch.rand(7, 3), torch.randn(7, 3))
