"""The critic's loss is given the fakes with their graph, which the maker's loss still needs.

expect: freed-graph
mentions: two losses share
"""

import torch
from torch import nn
from torch.nn.functional import softplus

torch.manual_seed(0)
maker = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 3))
critic = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
for_maker, for_critic = torch.optim.Adam(maker.parameters()), torch.optim.Adam(critic.parameters())
for real in torch.randn(6, 16, 3):
    fake = maker(torch.randn(16, 2))
    verdict = critic(fake)  # cause
    # fixed: verdict = critic(fake.detach())
    for_critic.zero_grad()
    (softplus(verdict) + softplus(-critic(real))).mean().backward()
    for_critic.step()
    for_maker.zero_grad()
    softplus(-critic(fake)).mean().backward()
    for_maker.step()
