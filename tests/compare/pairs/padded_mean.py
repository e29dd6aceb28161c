"""A masked loss is written out, and averaged over the padding too."""

import torch
from torch import nn

PAD = 0


def masked_loss(logits, targets):
    keep = (targets != PAD).float()
    logs = logits - logits.logsumexp(-1, keepdim=True)
    errors = -logs.gather(-1, targets.unsqueeze(-1)).squeeze(-1)
    errors = errors * keep
    return errors.mean()  # cause
    # fixed: return errors.sum() / keep.sum()


torch.manual_seed(0)
tagger = nn.Sequential(nn.Embedding(9, 10), nn.Tanh(), nn.Linear(10, 9))
tokens = torch.randint(1, 9, (5, 7))
lengths = torch.tensor([7, 4, 7, 2, 7])
targets = torch.cat([tokens[:, -1:], tokens[:, :-1]], 1) * (torch.arange(7) < lengths[:, None])
optimizer = torch.optim.SGD(tagger.parameters(), lr=0.5)
for _ in range(4):
    optimizer.zero_grad()
    cost = masked_loss(tagger(tokens), targets)
    cost.backward()
    optimizer.step()
    print(f"{cost.item():.5f}")
