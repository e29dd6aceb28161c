"""The collator copies the padded tokens as the labels.

expect: padding-in-labels
mentions: with the label 0
"""

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

torch.manual_seed(0)
texts = [1 + (n + torch.arange(3 + n % 9)) % 11 for n in range(96)]


def collate(rows):
    ids = pad_sequence(rows, batch_first=True)
    labels = ids.clone()  # cause
    # fixed: labels = ids.masked_fill(ids == 0, -100)
    return {"ids": ids, "labels": labels}


class Model(nn.Embedding):
    def forward(self, ids, labels):
        logits = super().forward(ids)[:, :-1]
        return nn.functional.cross_entropy(logits.flatten(0, 1), labels[:, 1:].flatten())


model = Model(12, 12)
optimizer = torch.optim.Adam(model.parameters(), 0.2)
for _ in range(4):
    for batch in DataLoader(texts, 16, shuffle=True, collate_fn=collate):
        optimizer.zero_grad()
        model(**batch).backward()
        optimizer.step()
