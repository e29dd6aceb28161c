"""The offsets of all pairs add up to 0, so their direction is that of the rounding.

expect: precision-loss
flags: --group E3 --input point --output vector
"""

import torch


def pull(pos):
    offset = pos[:, None] - pos[None]
    total = offset.sum((0, 1))
    return offset.sum(1) + total / (total.norm() + 1e-12)  # cause
    # fixed: return offset.sum(1) + total / (total.norm() + 1)


def build():
    return pull, (torch.randn(6, 3),)
