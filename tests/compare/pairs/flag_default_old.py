import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(5, 20), nn.ReLU(), nn.Dropout(0.1), nn.Linear(20, 2))
opt = torch.optim.SGD(net.parameters(), 0.1, momentum=0.9, nesterov=True)
x, y = torch.randn(32, 5), torch.randint(2, (32,))
for i in range(300):
    loss = nn.functional.cross_entropy(net(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    if i % 100 == 0:
        print(f"{loss.item():.3f}")
