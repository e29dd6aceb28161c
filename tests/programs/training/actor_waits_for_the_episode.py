"""The critic learns at every step, while the actor's graphs wait for the end of the episode."""

import torch
from torch import nn

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 2))
value = nn.Linear(4, 1)
oa, oc = torch.optim.Adam(policy.parameters()), torch.optim.Adam(value.parameters())
for _ep in range(8):
    logps, advs = [], []
    for _t in range(12):
        s = torch.randn(4)
        d = torch.distributions.Categorical(logits=policy(s))
        a = d.sample()
        logps.append(d.log_prob(a))
        err = a.float() - value(s)[0]
        oc.zero_grad()
        err.pow(2).backward()
        oc.step()
        advs.append(err.detach())
    loss = -(torch.stack(logps) * torch.stack(advs)).sum()
    oa.zero_grad()
    loss.backward()
    oa.step()
print(loss.item())
