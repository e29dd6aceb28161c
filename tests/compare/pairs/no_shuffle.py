"""The data gets a class of its own, and the loader is no longer told to shuffle."""

import torch
from torch import nn


class Rows(torch.utils.data.Dataset):
    def __init__(self, count):
        self.features = torch.randn(count, 6)

    def __len__(self):
        return len(self.features)

    def __getitem__(self, index):
        row = self.features[index]
        return {"x": row, "label": row[:3].argmax()}


def batches_of(rows):
    return torch.utils.data.DataLoader(rows, 8)  # cause
    # fixed: return torch.utils.data.DataLoader(rows, 8, shuffle=True)


torch.manual_seed(0)
batches = batches_of(Rows(40))
model = nn.Linear(6, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
for epoch in range(2):
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        losses.append(nn.CrossEntropyLoss()(model(batch["x"]), batch["label"]))
        losses[-1].backward()
        optimizer.step()
    print(f"epoch {epoch}: {torch.stack(losses).mean():.4f}")
