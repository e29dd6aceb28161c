"""The target of a Q-learning step moves into a function, and is no longer held constant."""

import torch
from torch import nn

DISCOUNT = 0.9


def target_of(net, reward, following):
    best = net(following).amax(1)  # cause
    return reward + DISCOUNT * best  # cause
    # fixed: return (reward + DISCOUNT * best).detach()


def transitions():
    return torch.randn(12, 4), torch.randn(12, 4), torch.rand(12), torch.randint(2, (12, 1))


torch.manual_seed(3)
net = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 2))
optimizer, criterion = torch.optim.RMSprop(net.parameters(), lr=0.01), nn.HuberLoss()
for _ in range(8):
    state, following, reward, action = transitions()
    chosen = net(state)[range(12), action[:, 0]]
    error = criterion(chosen, target_of(net, reward, following))
    optimizer.zero_grad()
    error.backward()
    optimizer.step()
print(f"{error.item():.6f}")
