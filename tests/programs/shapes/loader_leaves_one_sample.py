"""33 samples in batches of 8 leave one for batch normalisation.

expect: batch-of-one
"""

import torch
from torch import nn
from torch.utils.data import DataLoader


def loaders(x):
    training = DataLoader(x, batch_size=8)  # cause
    # fixed: training = DataLoader(x, batch_size=8, drop_last=True)
    return {"train": training, "test": DataLoader(x, batch_size=11)}


parts, model = loaders(torch.randn(33, 4)), nn.BatchNorm1d(4)
for name in ("test", "train"):
    for batch in parts[name]:
        print(model(batch).shape)
