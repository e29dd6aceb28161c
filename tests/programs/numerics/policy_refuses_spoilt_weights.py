"""An episode of one step makes the loss NaN, and the next episode crashes on the weights.

expect: non-finite-value
mentions: std of one element
"""

import torch
from torch import nn

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 2))
opt = torch.optim.Adam(policy.parameters(), 1e-3)
for episode in range(150):
    length = 1 if episode == 117 else int(torch.randint(2, 12, ()))
    states = torch.randn(length, 4)
    dist = torch.distributions.Categorical(logits=policy(states))
    actions = dist.sample()
    returns = (actions == 1).float().flip(0).cumsum(0).flip(0)
    adv = (returns - returns.mean()) / (returns.std() + 1e-8)  # cause
    # fixed: adv = (returns - returns.mean()) / (returns.std(correction=0) + 1e-8)
    loss = -(dist.log_prob(actions) * adv).sum()
    opt.zero_grad()
    loss.backward()
    opt.step()
