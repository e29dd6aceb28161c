import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(3, 9), nn.Tanh(), nn.Linear(9, 1))
opt = torch.optim.Adam(net.parameters(), 0.05)
warm = torch.optim.lr_scheduler.LinearLR(opt, 0.1, total_iters=9)
cos = torch.optim.lr_scheduler.CosineAnnealingLR(opt, 31)
sched = torch.optim.lr_scheduler.SequentialLR(opt, [warm, cos], [9])
x = torch.randn(30, 3)
for i in range(40):
    loss = (net(x) - x.prod(1, True)).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    sched.step()
print(f"{loss.item():.5f}")
