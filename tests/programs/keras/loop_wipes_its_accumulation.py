"""A hand-written loop on PyTorch clears before each pass, but updates after every fourth.

expect: wiped-gradients
backends: torch
"""

import random

import keras
import torch

random.seed(0)
torch.manual_seed(0)
x, y = torch.randn(16, 4), torch.randn(16, 1)
layers = [keras.layers.Dense(8), keras.layers.Dense(1)]
model = keras.Sequential([keras.Input((4,)), *layers])
optimizer = keras.optimizers.SGD(0.01)
for turn in range(16):
    model.zero_grad()  # cause
    # fixed: if turn % 4 == 0:
    # fixed:     model.zero_grad()
    loss = (model(x) - y).square().mean()
    loss.backward()
    if turn % 4 == 3:
        optimizer.apply([one.value.grad for one in model.weights], model.weights)
print(loss.item())
