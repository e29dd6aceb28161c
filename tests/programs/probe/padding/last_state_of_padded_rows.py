"""A classifier packs its sequences, and then reads the last column of the padded outputs.

expect: padding-leak
flags: --only padding-leak
"""

import torch
from torch import nn
from torch.nn.utils import rnn

torch.manual_seed(0)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.drop = nn.Embedding(20, 8, padding_idx=0), nn.Dropout(0.2)
        self.gru, self.head = nn.GRU(8, 12), nn.Linear(12, 2)

    def forward(self, words, lengths):
        packed = rnn.pack_padded_sequence(self.drop(self.embed(words)), lengths, False, False)
        states, _ = rnn.pad_packed_sequence(self.gru(packed)[0])
        last = states[-1]  # cause
        # fixed: last = states[lengths - 1, torch.arange(len(lengths))]
        return self.head(last)


model = Classifier()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for _ in range(6):
    lengths = torch.randint(3, 12, (8,))
    words = rnn.pad_sequence([torch.randint(1, 20, (int(n),)) for n in lengths])
    loss = nn.functional.cross_entropy(model(words, lengths), words[0] % 2)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
