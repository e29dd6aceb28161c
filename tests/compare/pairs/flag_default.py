"""The settings become flags, and the dropout's default is not what it was."""

import argparse

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.hidden, self.output = nn.Linear(5, 20), nn.Linear(20, 2)
        self.dropout = dropout

    def forward(self, x):
        x = (x @ self.hidden.weight.T + self.hidden.bias).relu()
        return self.output(nn.functional.dropout(x, self.dropout, self.training))


parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float, default=0.1)
parser.add_argument("--dropout", type=float, default=0.5)  # cause
# fixed: parser.add_argument("--dropout", type=float, default=0.1)
args = parser.parse_args()
torch.manual_seed(0)
net = Net(args.dropout)
optimizer = torch.optim.SGD(net.parameters(), lr=args.rate, momentum=0.9, nesterov=True)
rows, labels = torch.randn(32, 5), torch.randint(2, (32,))
for step in range(300):
    loss = -net(rows).log_softmax(1)[range(32), labels].mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"{loss.item():.3f}")
