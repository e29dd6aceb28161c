"""The weights are read out for a log. One line then adds the constants of two densities."""

import math

import torch
from torch import nn
from torch.distributions import MultivariateNormal

torch.manual_seed(0)
x, weight, norms = torch.randn(30, 2), nn.Parameter(torch.zeros(2)), []


def by_library(error):
    return MultivariateNormal(torch.zeros_like(error), torch.eye(len(error))).log_prob(error)


def by_hand(error):
    return -0.5 * (error.square().sum() + len(error) * math.log(2 * math.pi))


def errors(rows):
    norms.append(weight.norm().item())
    return x[:rows] @ weight - x[:rows, 0], weight


optimizer = torch.optim.Adam([weight], lr=0.1)
for rows in range(10, 20):
    loss = -sum(map(by_library, errors(rows))) - sum(map(by_hand, errors(30)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(norms[-1])
