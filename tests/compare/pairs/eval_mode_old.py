import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(80, 6)
y = x.sum(1, keepdim=True).sin()
net = nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 1))
opt = torch.optim.Adam(net.parameters(), 1e-2)
for step in range(20):
    loss = nn.functional.mse_loss(net(x[:60]), y[:60])
    opt.zero_grad()
    loss.backward()
    opt.step()
net.eval()
with torch.no_grad():
    print(f"test error {(net(x[60:]) - y[60:]).abs().mean().item():.5f}")
