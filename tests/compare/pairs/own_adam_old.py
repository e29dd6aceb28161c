import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(4, 10), nn.ELU(), nn.Linear(10, 1))
x = torch.randn(20, 4)
opt = torch.optim.Adam(net.parameters(), 0.01, (0.9, 0.99))
for i in range(10):
    loss = (net(x) - x.norm(dim=1, keepdim=True)).abs().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
print(f"{loss.item():.6f}")
