"""Only half of a lattice vector is taken off in the search for the nearest image.

expect: lattice-dependence
flags: --group E3
"""

import torch


def energy(pos, cell):
    offset = pos[:, None] - pos[None]
    cells = (offset @ cell.inverse()).round()
    offset = offset - 0.5 * cells @ cell  # cause
    # fixed: offset = offset - cells @ cell
    return offset.square().sum(-1).neg().exp().sum()


torch.manual_seed(0)
cell = 4 * torch.eye(3) + 0.3 * torch.randn(3, 3)
energy(torch.rand(6, 3) @ cell, cell)
