import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Embedding(9, 10), nn.Tanh(), nn.Linear(10, 9))
opt = torch.optim.SGD(net.parameters(), 0.5)
x = torch.randint(1, 9, (5, 7))
y = x.roll(1, 1)
y[1, 4:] = y[3, 2:] = 0
for _ in range(4):
    loss = nn.functional.cross_entropy(net(x).permute(0, 2, 1), y, ignore_index=0)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
