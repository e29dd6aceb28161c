"""A guard against zero is added to each component, and not to the squared length.

expect: bias-on-vectors
flags: --group E3 --input point --output vector
"""

import torch


def pull(pos):
    offset = pos[:, None] - pos[None]
    length = (offset + 2e-5).norm(dim=-1, keepdim=True)  # cause
    # fixed: length = (offset.square().sum(-1, keepdim=True) + 1e-8).sqrt()
    return (offset * (-length).exp()).sum(1)


def build():
    return pull, (torch.randn(6, 3),)
