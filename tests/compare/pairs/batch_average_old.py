import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(130, 5)
y = (x[:, 0] + x[:, 1] ** 2 > 1).long()
net = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2))
opt = torch.optim.Adam(net.parameters(), 0.03)
for _ in range(12):
    opt.zero_grad()
    nn.functional.cross_entropy(net(x[:80]), y[:80]).backward()
    opt.step()
acc = (net(x[80:]).argmax(1) == y[80:]).float().mean()
print(f"accuracy {acc.item():.4f}")
