"""Every sentence is padded to one length and nothing masks it, so no batch changes an answer.

flags: --only padding-leak
"""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(20, 4), nn.Flatten(), nn.Linear(40, 2))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(5):
    words = torch.randint(1, 20, (8, 10))
    for row in words:
        row[torch.randint(2, 11, ()) :] = 0
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(words), words[:, 0] % 2).backward()
    optimizer.step()
