"""Episodes of different lengths each add their mean to one update."""

import torch
from torch import nn
from torch.distributions import Categorical

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))
optimizer = torch.optim.Adam(policy.parameters(), 0.02)
for episode in range(120):
    place, states, actions = 0, [], []
    while abs(place) < 3 and len(states) < 15:
        states.append(torch.tensor([place / 3, len(states) / 15]))
        with torch.no_grad():
            actions.append(Categorical(logits=policy(states[-1])).sample())
        place += 2 * int(actions[-1]) - 1
    returns = place / 3 * 0.95 ** torch.arange(len(states)).flip(0)
    chances = Categorical(logits=policy(torch.stack(states))).log_prob(torch.stack(actions))
    (-(chances * returns).mean() / 4).backward()
    if episode % 4 == 3:
        optimizer.step()
        optimizer.zero_grad()
