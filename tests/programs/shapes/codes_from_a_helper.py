"""A helper makes position codes for 12 steps, and the sequences have 16.

expect: table-size
"""

import torch


def position_codes():
    return torch.randn(12, 8) * 0.02  # cause
    # fixed: return torch.randn(16, 8) * 0.02


codes, tokens = position_codes(), torch.randn(4, 16, 8)
print((tokens + codes).shape)
