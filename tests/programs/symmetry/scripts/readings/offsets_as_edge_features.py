"""Offsets that were computed before the model reach a plain layer.

expect: broken-symmetry
flags: --group E3
reads: pos=point offsets=vector
"""

import torch
from torch import nn

torch.manual_seed(0)
weigh = nn.Linear(4, 1)


def energy(pos, edges, offsets):
    gap = (pos[edges[0]] - pos[edges[1]]).norm(dim=-1, keepdim=True)
    features = torch.cat([gap, offsets], -1)  # cause
    # fixed: features = torch.cat([gap, offsets.norm(dim=-1, keepdim=True).expand(-1, 3)], -1)
    return weigh(features).tanh().sum()


pos, edges = torch.randn(6, 3), torch.tensor([[0, 1, 2, 3, 4, 5, 0], [1, 2, 3, 4, 5, 0, 3]])
energy(pos, edges, pos[edges[0]] - pos[edges[1]])
