"""A GRU samples 200 tokens at each step: three module calls in about 50 microseconds."""

import torch
from clock import DEVICE, timed_steps
from torch import nn

torch.manual_seed(0)
layers = nn.Embedding(50, 16), nn.GRUCell(16, 16), nn.Linear(16, 50)
embed, cell, head = (layer.to(DEVICE) for layer in layers)


@torch.no_grad()
def sample():
    token, state = torch.zeros(1, dtype=torch.long).to(DEVICE), torch.zeros(1, 16).to(DEVICE)
    for _ in range(200):
        state = cell(embed(token), state)
        token = torch.multinomial(head(state).softmax(-1), 1)[0]


for _ in timed_steps(150, warm_up=80):
    sample()
