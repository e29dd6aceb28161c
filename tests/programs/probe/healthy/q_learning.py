"""Q-learning: few distinct states, replayed again and again, against a target that moves."""

import copy
import random

import torch
from torch import nn

random.seed(0)
torch.manual_seed(0)
q = nn.Sequential(nn.Linear(6, 24), nn.ReLU(), nn.Linear(24, 2))
frozen, memory, place, codes = copy.deepcopy(q), [], 0, torch.eye(6)
optimizer = torch.optim.Adam(q.parameters(), 3e-3)
for step in range(400):
    with torch.no_grad():
        action = random.randrange(2) if random.random() < 0.6 else int(q(codes[place]).argmax())
    then = max(place + 2 * action - 1, 0)
    memory.append((place, action, then))
    place = then % 5
    if step >= 32:
        now, done, later = torch.tensor(random.sample(memory, 32)).T
        with torch.no_grad():
            target = torch.where(later == 5, 1.0, 0.9 * frozen(codes[later]).amax(1))
        loss = nn.functional.smooth_l1_loss(q(codes[now]).gather(1, done[:, None])[:, 0], target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if step % 40 == 0:
        frozen.load_state_dict(q.state_dict())
