import numpy as np
import torch
import torch.nn.functional as F

rng = np.random.default_rng(0)
k1, k2, w, x = (
    torch.tensor(rng.normal(size=s) * 0.3).float()
    for s in [(4, 2, 3, 3), (5, 4, 3, 3), (3, 80), (2, 2, 8, 8)]
)
h = F.relu(F.conv2d(x, k1, padding=1))
h = F.relu(F.conv2d(h, k2, stride=2, padding=1))
print(F.linear(h.flatten(1), w).numpy().round(4).tolist())
