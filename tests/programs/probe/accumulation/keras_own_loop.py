"""A loop of the script's own averages the means of bags that differ in size.

expect: accumulation
backends: torch
"""

import keras
import torch

keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)])
optimizer = torch.optim.Adam(model.parameters(), 0.05)
for _ in range(20):
    for x in torch.randn(36, 4).split([4, 24, 8]):
        error = (model(x) - x[:, :1] + x[:, 1:2]).square()
        loss = error.mean() / 3  # cause
        # fixed: loss = error.sum() / 36
        loss.backward()
    optimizer.step()
    optimizer.zero_grad()
