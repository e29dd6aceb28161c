"""A model for 3 classes loads the weights of one for 10.

expect: checkpoint-size
mentions: (3, 4); (10, 4)
"""

import torch
from torch import nn


def build(classes):
    return nn.Sequential(nn.Linear(6, 4), nn.ReLU(), nn.Linear(4, classes))


torch.save(build(10).state_dict(), "model.pt")
model = build(3)  # cause
# fixed: model = build(10)
print(model.load_state_dict(torch.load("model.pt")))
