"""The set lies on axis 0 and the batch on axis 1, which any model treats alike.

expect: order-dependence
flags: --group permutation
reads: x=set:0
"""

import torch
from torch import nn

torch.manual_seed(0)
embed, recur = nn.Linear(4, 8), nn.GRU(8, 8)


def pooled(x):
    h = embed(x).tanh()
    h = recur(h)[0]  # cause
    # fixed:
    return h.mean(0)


pooled(torch.randn(7, 2, 4))
