"""An LSTM is written out, with two of its gates in each other's places."""

import torch
from torch import nn

torch.manual_seed(0)
cell = nn.LSTM(3, 5)
sequence = torch.randn(4, 6, 3)


def advance(x, h, c):
    gates = x @ cell.weight_ih_l0.T + h @ cell.weight_hh_l0.T + cell.bias_ih_l0 + cell.bias_hh_l0
    i, f, o, g = gates.chunk(4, 1)  # cause
    # fixed: i, f, g, o = gates.chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


h = c = torch.zeros(4, 5)
for x in sequence.unbind(1):
    h, c = advance(x, h, c)
print(f"{h.sum().item():.6f}")
