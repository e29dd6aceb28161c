import torch
from torch import nn

torch.manual_seed(0)
enc = nn.Linear(6, 12)
mid = nn.Linear(12, 12)
dec = nn.Linear(12, 6)
x = torch.randn(10, 6)
opt = torch.optim.SGD([p for m in (enc, mid, dec) for p in m.parameters()], 0.1)
for _ in range(3):
    loss = (dec(mid(enc(x).relu()).relu()) - x).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
