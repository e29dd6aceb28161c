"""Each point's direction to itself is 0 / 0.

expect: non-finite-value
flags: --group E3 --input point --output vector
"""

import torch


def directions(pos):
    offset = pos[:, None] - pos[None]
    squared = offset.square().sum(-1, keepdim=True)
    return offset / squared  # cause
    # fixed: return offset / (squared + 1)


def build():
    return directions, (torch.randn(6, 3),)
