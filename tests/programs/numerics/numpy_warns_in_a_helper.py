"""Of two lines at which NumPy warns, one prepares the data set's table.

expect: non-finite-value
mentions: NumPy
"""

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


def standardised(rows):
    return (rows - rows.mean(0)) / rows.std(0)  # cause
    # fixed: return (rows - rows.mean(0)) / (rows.std(0) + 1e-6)


class Samples(Dataset):
    def __init__(self):
        self.table = standardised(np.ones((8, 2), "float32"))

    def __len__(self):
        return len(self.table)

    def __getitem__(self, index):
        return torch.from_numpy(self.table[index])


torch.manual_seed(0)
counts = np.log(np.array([4.0, 0.0]))
model = nn.Linear(2, 1)
for batch in DataLoader(Samples(), 4):
    model(batch).square().mean().backward()
    print(counts)
