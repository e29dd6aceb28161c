"""The output's channels are poses, which no word describes.

expect: misaligned-stride
flags: --group C4
reads: x=image 1=any
"""

import torch
from torch import nn

torch.manual_seed(0)
weight = nn.Parameter(torch.randn(2, 1, 3, 3))


def lifted(x):
    filters = torch.cat([weight.rot90(turns, (2, 3)) for turns in range(4)])
    y = nn.functional.conv2d(x, filters, padding=1).relu()
    return nn.functional.max_pool2d(y, 3, 2, 1)  # cause
    # fixed: return nn.functional.max_pool2d(y, 2)


lifted(torch.randn(2, 1, 8, 8))
