"""Masses on a ring of springs, 200 time steps at each step: tiny ops, and no module."""

import torch
from clock import DEVICE, timed_steps

torch.manual_seed(0)
position, velocity = torch.randn(2, 64, device=DEVICE)
for _ in timed_steps(300, warm_up=90):
    for _ in range(200):
        force = position.roll(1) + position.roll(-1) - 2 * position
        velocity = velocity + 0.01 * force
        position = position + 0.01 * velocity
