import math

import torch
from torch import nn

torch.manual_seed(0)


class GPT(nn.Module):
    def __init__(s):
        super().__init__()
        s.tok, s.pos = nn.Embedding(13, 16), nn.Embedding(8, 16)
        s.qkv, s.out = nn.Linear(16, 48), nn.Linear(16, 13)
        s.register_buffer("bias", torch.tril(torch.ones(8, 8)))

    def forward(s, idx):
        x = s.tok(idx) + s.pos(torch.arange(8))
        q, k, v = s.qkv(x).split(16, 2)
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(16))
        att = att.masked_fill(s.bias == 0, float("-inf")).softmax(-1)
        return s.out(x + att @ v)


m = GPT()
opt = torch.optim.AdamW(m.parameters(), 3e-3)
for it in range(30):
    b = torch.randint(13, (4, 9))
    loss = nn.functional.cross_entropy(m(b[:, :-1]).view(-1, 13), b[:, 1:].flatten())
    opt.zero_grad(set_to_none=True)
    loss.backward()
    opt.step()
    if it % 10 == 9:
        print(f"iter {it} loss {loss.item():.4f}")
