"""`pairwise_distance` adds 1e-6 to each component, and the lengths are small.

expect: broken-symmetry
flags: --group E3 --input point --output vector
"""

import torch
import torch.nn.functional as F


def pull(pos):
    offset = pos[:, None] - pos[None]
    length = F.pairwise_distance(pos[:, None], pos[None])  # cause
    # fixed: length = F.pairwise_distance(pos[:, None], pos[None], eps=0)
    return (offset * (-30 * length[..., None]).exp()).sum(1)


def build():
    return pull, (0.03 * torch.randn(6, 3),)
