"""The running sum is clipped after every micro-batch.

expect: accumulation
mentions: clipped
"""

import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_

torch.manual_seed(0)
model = nn.Linear(6, 1)
optimizer = torch.optim.AdamW(model.parameters(), 0.1)
for _ in range(30):
    for x in torch.randn(4, 8, 6):
        (nn.functional.mse_loss(model(x), x.sum(1, keepdim=True)) / 4).backward()
        clip_grad_norm_(model.parameters(), 0.5)  # cause
        # fixed:
    # added: clip_grad_norm_(model.parameters(), 0.5)
    optimizer.step()
    optimizer.zero_grad()
