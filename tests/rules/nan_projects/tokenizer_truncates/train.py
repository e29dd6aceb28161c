"""The tokenizer cuts a long question off before its answer, and the question is not scored.

expect: non-finite-value
mentions: every label is -100
"""

import torch
from data import Answers
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
pairs = [("add one and two", "three")] * 2 + [("please add one and two", "three")]
model = nn.Sequential(nn.Embedding(7, 8), nn.Linear(8, 7))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for ids, labels in DataLoader(Answers(pairs)):
    loss = nn.functional.cross_entropy(model(ids).transpose(1, 2), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
