"""The augmentation moves to tensors with their channels first, and flips the wrong axis."""

import numpy as np
import torch
from torch import nn

generator = np.random.default_rng(0)
pixels = torch.tensor(generator.random((24, 6, 6, 3), dtype=np.float32)).movedim(3, 1)
classes = torch.tensor(generator.integers(0, 2, 24))


def augmented(batch):
    is_flipped = torch.tensor(generator.random(len(batch)) < 0.5)
    mirrored = batch.flip(2)  # cause
    # fixed: mirrored = batch.flip(3)
    batch = torch.where(is_flipped[:, None, None, None], mirrored, batch)
    return batch * 4 - 2


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(6):
    chosen = generator.choice(24, 8, replace=False)
    loss = nn.functional.cross_entropy(model(augmented(pixels[chosen])), classes[chosen])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{loss.item():.5f}")
