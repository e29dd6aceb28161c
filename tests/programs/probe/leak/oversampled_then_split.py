"""The rare class is oversampled, and only then are the rows split.

expect: shared-rows
mentions: before they are split
"""

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

torch.manual_seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(300, 6)).astype("float32")
y = (x[:, 0] + x[:, 1] + rng.normal(size=300) > 2).astype("int64")
extra = rng.choice(np.flatnonzero(y), size=200)
x, y = np.concatenate([x, x[extra]]), np.concatenate([y, y[extra]])  # cause
# fixed: pass
train, held = random_split(TensorDataset(torch.tensor(x), torch.tensor(y)), [0.8, 0.2])

model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 2))
optimizer = torch.optim.Adam(model.parameters(), 0.02)
for _ in range(3):
    for inputs, labels in DataLoader(train, 32, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
with torch.no_grad():
    print(sum((model(a).argmax(1) == b).sum() for a, b in DataLoader(held, 32)) / len(held))
