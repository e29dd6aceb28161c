"""A prefix is read both ways on purpose, and only what follows it is scored.

flags: --only sees-future
"""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
PREFIX = 7


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(10, 8), nn.Linear(8, 10)

    def forward(self, tokens):
        seen = torch.ones(12, 12).tril().bool()
        seen[:, :PREFIX] = True
        x = self.embed(tokens)
        return self.head(F.scaled_dot_product_attention(x, x, x, seen))


model = Model()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(5):
    text = torch.randint(10, (8, 13))
    losses = F.cross_entropy(model(text[:, :-1]).mT, text[:, 1:], reduction="none")
    optimizer.zero_grad()
    losses[:, PREFIX - 1 :].mean().backward()
    optimizer.step()
