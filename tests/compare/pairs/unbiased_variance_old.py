import torch
from torch import nn

torch.manual_seed(1)
net = nn.Sequential(nn.Linear(8, 24), nn.LayerNorm(24), nn.GELU(), nn.Linear(24, 3))
opt = torch.optim.Adam(net.parameters(), 3e-3)
x, y = torch.randn(48, 8), torch.randint(3, (48,))
for i in range(6):
    loss = nn.functional.cross_entropy(net(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(i, round(loss.item(), 5))
