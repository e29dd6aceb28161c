import numpy as np
import torch
from torch import nn

rng = np.random.default_rng(0)
torch.manual_seed(0)
images = rng.random((24, 6, 6, 3), dtype=np.float32)
labels = rng.integers(0, 2, 24)
net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 2))
opt = torch.optim.SGD(net.parameters(), 0.1)
for step in range(6):
    idx = rng.choice(24, 8, replace=False)
    batch = images[idx].copy()
    flips = rng.random(8) < 0.5
    batch[flips] = batch[flips][:, :, ::-1]
    xb = torch.from_numpy((batch - 0.5) / 0.25).permute(0, 3, 1, 2)
    loss = nn.functional.cross_entropy(net(xb), torch.from_numpy(labels[idx]))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
