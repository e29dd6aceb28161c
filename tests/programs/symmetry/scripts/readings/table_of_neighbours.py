"""Each row lists a node's neighbours, and a context has as many numbers as there are nodes.

expect: order-dependence
flags: --group permutation
reads: x=set:0 near=edges:0 context=invariant
"""

import torch
from torch import nn

torch.manual_seed(0)
embed = nn.Linear(4, 9)


def smoothed(x, near, context):
    h = (embed(x) + context).tanh()
    return h[near].mean(1) + h[0]  # cause
    # fixed: return h[near].mean(1) + h


smoothed(torch.randn(9, 4), torch.randint(9, (9, 3)), torch.randn(9))
