"""Accelerate divides the loss by the number of micro-batches, and so does the script.

expect: accumulation
mentions: twice
"""

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
accelerator = Accelerator(gradient_accumulation_steps=4, cpu=True)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
loader = DataLoader(torch.randn(400, 4), 8)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
for x in loader:
    with accelerator.accumulate(model):
        error = (model(x) - x[:, :1] + x[:, 1:2]).square().mean()
        accelerator.backward(error / 4)  # cause
        # fixed: accelerator.backward(error)
        optimizer.step()
        optimizer.zero_grad()
