"""A temperature of 0 is the default of a flag, and the loss divides by it.

expect: non-finite-value
mentions: the number 0
"""

import argparse

import torch
from losses import contrastive

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=3)
parser.add_argument("--temperature", type=float, default=0.0)  # cause
# fixed: parser.add_argument("--temperature", type=float, default=0.5)
args = parser.parse_args()
torch.manual_seed(0)
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(args.steps):
    x = torch.randn(6, 4)
    loss = contrastive(model(x), model(x + 0.1), args.temperature)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
