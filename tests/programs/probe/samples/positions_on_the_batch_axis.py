"""A table of positions that was written for time-first inputs is added along the batch.

expect: samples-mix
mentions: place in its batch
flags: --only samples-mix
"""

import torch
from torch import nn

torch.manual_seed(0)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(20, 8), nn.Linear(8, 2)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.register_buffer("places", torch.randn(32, 1, 8))

    def forward(self, words):
        x = self.embed(words) + self.places[: words.size(0)]  # cause
        # fixed: x = self.embed(words) + self.places[: words.size(1), 0]
        return self.head(self.layer(x).mean(1))


model = Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for _ in range(5):
    words = torch.randint(20, (16, 10))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(words), words[:, 0] % 2).backward()
    optimizer.step()
