"""Every axis has the size 3, and the stress comes in Voigt's order.

expect: componentwise-nonlinearity
flags: --group E3
reads: pos=point mask=invariant 1=tensor:1
"""

import torch
from torch import nn

torch.manual_seed(0)
weigh = nn.Linear(1, 1)


def stress(pos, mask):
    offset = pos[:, :, None] - pos[:, None]
    gap = offset.abs().sum(-1, keepdim=True)  # cause
    # fixed: gap = offset.square().sum(-1, keepdim=True)
    weighed = offset * weigh(gap) * mask[:, None, :, None]
    return torch.einsum("bija,bijc->bac", weighed, offset)[
        :, [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]
    ]


stress(torch.randn(3, 3, 3), torch.ones(3, 3))
