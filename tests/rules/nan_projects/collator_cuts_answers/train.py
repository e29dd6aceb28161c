"""Late in the epoch, the collator cuts each row before its answer begins.

expect: non-finite-value
mentions: every label is -100
"""

from pathlib import Path

import torch
import yaml
from data import Collator, rows
from torch import nn
from torch.utils.data import DataLoader

config = yaml.safe_load(Path("config.yaml").read_text())
torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(10, 8), nn.Linear(8, 10))
optimizer = torch.optim.SGD(model.parameters(), config["optim"]["lr"])
collator = Collator(config["data"]["max_len"])
for ids, labels in DataLoader(list(rows(64)), config["data"]["batch_size"], collate_fn=collator):
    total = nn.functional.cross_entropy(model(ids).transpose(1, 2), labels, reduction="sum")
    loss = total / (labels != -100).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
