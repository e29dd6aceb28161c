"""The heads are joined with `view` after a transpose.

expect: strided-view
"""

import torch

mixed = torch.ones(2, 3, 5, 6)
heads = mixed.transpose(1, 2)
tokens = heads.view(2, 5, -1)  # cause
# fixed: tokens = heads.reshape(2, 5, -1)
print(tokens.shape)
