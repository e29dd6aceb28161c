"""Attention is written out, and its heads are merged without being moved back first."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
table = nn.Embedding(20, 16)
stock = nn.MultiheadAttention(16, 4)
output = nn.Linear(16, 20)


def attend(x, heads=4):
    b, t, d = x.shape
    parts = (x @ stock.in_proj_weight.T + stock.in_proj_bias).chunk(3, -1)
    q, k, v = (part.view(b, t, heads, -1).transpose(1, 2) for part in parts)
    scores = torch.einsum("bhid,bhjd->bhij", q, k) / (d // heads) ** 0.5
    scores = scores.masked_fill(torch.ones(t, t).tril() == 0, -1e9)
    mixed = scores.softmax(-1) @ v
    merged = mixed.reshape(b, t, d)  # cause
    # fixed: merged = mixed.transpose(1, 2).reshape(b, t, d)
    return stock.out_proj(merged)


text = torch.randint(20, (3, 7))
optimizer = torch.optim.SGD(nn.ModuleList([table, stock, output]).parameters(), lr=0.3)
for _ in range(4):
    states = table(text[:, :6])
    logits = output(attend(states) + states)
    loss = F.cross_entropy(logits.reshape(-1, 20), text[:, 1:].reshape(-1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
