import numpy as np
import torch
import torch.nn.functional as F

rng = np.random.default_rng(0)
w1 = torch.tensor(rng.normal(size=(16, 5)).astype("float32") * 0.4, requires_grad=True)
w2 = torch.tensor(rng.normal(size=(3, 16)).astype("float32") * 0.4, requires_grad=True)
x = torch.tensor(rng.normal(size=(30, 5)).astype("float32"))
y = torch.tensor(rng.integers(0, 3, 30))
opt = torch.optim.AdamW([w1, w2], lr=0.02)
for step in range(12):
    loss = F.cross_entropy(F.linear(F.linear(x, w1).tanh(), w2), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{step} {loss.item():.5f}")
