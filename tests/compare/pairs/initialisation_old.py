import torch
from torch import nn

torch.manual_seed(0)
layers = [nn.Linear(9, 30), nn.Linear(30, 30), nn.Linear(30, 2)]
for layer in layers:
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.bias)
net = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
opt = torch.optim.SGD(net.parameters(), 0.02)
x, y = torch.randn(16, 9), torch.randn(16, 2)
for _ in range(3):
    loss = nn.functional.mse_loss(net(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
