"""The keys are cached in the module, and each new position is rotated as if it were the first.

expect: cache-mismatch
flags: --only cache-mismatch
"""

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.qkv, self.head = nn.Embedding(10, 8), nn.Linear(8, 24), nn.Linear(8, 10)
        self.past = None

    def forward(self, tokens, remember=False):
        q, k, v = self.qkv(self.embed(tokens)).chunk(3, -1)
        start = self.past[0].shape[1] if self.past else 0
        places = torch.arange(tokens.shape[1])  # cause
        # fixed: places = start + torch.arange(tokens.shape[1])
        angles = (places[:, None] * 0.5 ** torch.arange(4)).repeat(1, 2)
        q, k = (
            x * angles.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * angles.sin()
            for x in (q, k)
        )
        if self.past:
            k, v = torch.cat([self.past[0], k], 1), torch.cat([self.past[1], v], 1)
        self.past = (k, v) if remember else None
        return self.head(F.scaled_dot_product_attention(q, k, v, is_causal=not start))


model = Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for _ in range(5):
    text = torch.randint(10, (8, 13))
    optimizer.zero_grad()
    F.cross_entropy(model(text[:, :-1]).mT, text[:, 1:]).backward()
    optimizer.step()
model.eval()
fresh = text[:2, :4]
with torch.no_grad():
    for _ in range(6):
        fresh = model(fresh, remember=True)[:, -1].softmax(-1).multinomial(1)
