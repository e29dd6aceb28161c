import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
s = np.sin(np.arange(120) * 0.3) + 0.1 * np.random.RandomState(0).randn(120)
X = torch.tensor(np.array([s[i : i + 8] for i in range(100)]), dtype=torch.float32)
Y = torch.tensor(np.array([s[i + 8] for i in range(100)]), dtype=torch.float32)
net = nn.Linear(8, 1)
opt = torch.optim.SGD(net.parameters(), 0.05)
for e in range(6):
    loss = nn.functional.mse_loss(net(X).squeeze(), Y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(e, f"{loss.item():.5f}")
