"""The norm has an epsilon, but the config sets it to 0.

expect: non-finite-value
mentions: the epsilon is 0
"""

from pathlib import Path

import torch
import yaml
from model import Net

config = yaml.safe_load(Path("config.yaml").read_text())
torch.manual_seed(0)
model = Net(config["width"], config["norm_eps"])
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(20):
    x = torch.randn(6, 4)
    x[0] *= step != 15
    loss = model(x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
