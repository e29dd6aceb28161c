"""The mask is built for the fused attention, and lets each position see the next."""

import torch
import torch.nn.functional as F
from torch import nn


def visible(length):
    positions = torch.arange(length)
    return positions[None, :] <= positions[:, None] + 1  # cause
    # fixed: return positions[None, :] <= positions[:, None]


class Decoder(nn.Module):
    def __init__(self, symbols=13, width=16, length=8):
        super().__init__()
        self.symbols = nn.Embedding(symbols, width)
        self.places = nn.Embedding(length, width)
        self.project = nn.Linear(width, 3 * width)
        self.unembed = nn.Linear(width, symbols)

    def forward(self, ids):
        h = self.places.weight + self.symbols(ids)
        query, key, value = self.project(h).chunk(3, dim=-1)
        mask = visible(ids.size(1))
        return self.unembed(F.scaled_dot_product_attention(query, key, value, mask) + h)


torch.manual_seed(0)
decoder = Decoder()
optimizer = torch.optim.AdamW(decoder.parameters(), lr=3e-3)
for step in range(1, 31):
    window = torch.randint(0, 13, (4, 9))
    loss = F.cross_entropy(decoder(window[:, :8]).mT, window[:, 1:])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 10 == 0:
        print(f"step {step}: {loss:.4f}")
