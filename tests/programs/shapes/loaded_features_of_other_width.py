"""Features from a file are wider than the layer that takes them.

expect: layer-size
mentions: takes 4; given 6
"""

import torch
from torch import nn

torch.save(torch.ones(5, 6), "features.pt")
head = nn.Linear(4, 2)  # cause
# fixed: head = nn.Linear(6, 2)
print(head(torch.load("features.pt")).shape)
