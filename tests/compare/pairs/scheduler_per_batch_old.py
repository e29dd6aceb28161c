import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(60, 5)
y = x @ torch.randn(5, 1)
net = nn.Sequential(nn.Linear(5, 12), nn.SiLU(), nn.Linear(12, 1))
opt = torch.optim.SGD(net.parameters(), 0.05, momentum=0.5)
sched = torch.optim.lr_scheduler.StepLR(opt, 6, 0.5)
for epoch in range(8):
    for xb, yb in zip(x.split(20), y.split(20), strict=True):
        loss = ((net(xb) - yb) ** 2).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
    sched.step()
print(f"final {loss.item():.6f}")
