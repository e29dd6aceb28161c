import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(7, 20), nn.Tanh(), nn.Linear(20, 1))
opt = torch.optim.SGD(net.parameters(), 0.05)
for step in range(6):
    x = torch.randn(32, 7)
    loss = nn.functional.mse_loss(net(x), x[:, :1] * x[:, 1:2])
    opt.zero_grad()
    loss.backward()
    opt.step()
print(f"{net(torch.ones(7)).item():.5f}")
