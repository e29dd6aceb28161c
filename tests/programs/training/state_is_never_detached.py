"""A model keeps its recurrent state from one step to the next, with its graph.

expect: freed-graph
mentions: a state goes on
"""

import torch
from torch import nn

torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.out, self.state = nn.LSTM(3, 8), nn.Linear(8, 3), None

    def forward(self, x):
        h, self.state = self.rnn(x, self.state)  # cause
        # added: self.state = tuple(s.detach() for s in self.state)
        return self.out(h)


net = Net()
optimizer = torch.optim.Adam(net.parameters())


def step(x):
    optimizer.zero_grad()
    nn.functional.mse_loss(net(x), x).backward()
    optimizer.step()


for x in torch.randn(6, 5, 4, 3):
    step(x)
