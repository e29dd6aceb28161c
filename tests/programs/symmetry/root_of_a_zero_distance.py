"""Each point's distance to itself is 0, where a square root has no derivative.

expect: non-finite-gradient
flags: --group E3 --input point --output invariant
"""

import torch


def energy(pos):
    offset = pos[:, None] - pos[None]
    length = offset.square().sum(-1).sqrt()  # cause
    # fixed: length = (offset.square().sum(-1) + 1e-12).sqrt()
    return (-length).exp().sum(1)


def build():
    return energy, (torch.randn(6, 3),)
