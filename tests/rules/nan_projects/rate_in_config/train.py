"""The learning rate in the config is too high.

expect: divergence
mentions: diverged
"""

from pathlib import Path

import torch
import yaml
from engine import fit

config = yaml.safe_load(Path("config.yaml").read_text())
torch.manual_seed(0)
x = torch.randn(32, 6)
print(fit(torch.nn.Linear(6, 1), x, x[:, :1], config["optim"], config["steps"]))
