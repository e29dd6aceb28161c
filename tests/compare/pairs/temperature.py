"""Sampling becomes a function, which multiplies by the temperature where it should divide."""

import torch
from torch import nn

CORPUS = "the quick brown fox jumps over the lazy dog " * 3
ALPHABET = sorted({*CORPUS})


@torch.no_grad()
def generate(net, length, temperature):
    tokens = torch.zeros(1, dtype=torch.long)
    while len(tokens) <= length:
        logits = net(tokens)[-1]
        logits = logits * temperature  # cause
        # fixed: logits = logits / temperature
        tokens = torch.cat([tokens, logits.softmax(0).multinomial(1)])
    return "".join(ALPHABET[token] for token in tokens.tolist())


torch.manual_seed(0)
net = nn.Sequential(nn.Embedding(len(ALPHABET), 12), nn.Linear(12, len(ALPHABET)))
stream = torch.tensor(list(map(ALPHABET.index, CORPUS)))
optimizer = torch.optim.Adam(net.parameters(), lr=0.05)
for _ in range(10):
    optimizer.zero_grad()
    nn.CrossEntropyLoss()(net(stream[:-1]), stream[1:]).backward()
    optimizer.step()
sample = generate(net, 30, temperature=0.7)
print(sample)
