"""REINFORCE: a step is an episode of 50 to 99 actions, and one update."""

import torch
from clock import DEVICE, timed_steps
from torch import nn

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2)).to(DEVICE)
optimizer = torch.optim.Adam(policy.parameters(), 1e-3)
for step in timed_steps(120, warm_up=70):
    chances, rewards = [], []
    for _ in range(50 + step * 37 % 50):
        seen = torch.randn(4, device=DEVICE)
        choice = torch.distributions.Categorical(logits=policy(seen))
        action = choice.sample()
        chances.append(choice.log_prob(action))
        rewards.append(float(action.item() == (seen[0].item() > 0)))
    returns = torch.tensor(rewards, device=DEVICE)
    loss = -(torch.stack(chances) * (returns - returns.mean())).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
