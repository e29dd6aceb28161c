"""Two small MLPs with an optimizer each. A step is an update of both."""

import torch
from clock import DEVICE, timed_steps
from torch import nn
from torch.nn.functional import softplus

torch.manual_seed(0)
maker = nn.Sequential(nn.Linear(16, 256), nn.ReLU(), nn.Linear(256, 64)).to(DEVICE)
judge = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 1)).to(DEVICE)
of_maker = torch.optim.Adam(maker.parameters(), 2e-4)
of_judge = torch.optim.Adam(judge.parameters(), 2e-4)
for _ in timed_steps(1500, warm_up=100):
    real = torch.randn(128, 64, device=DEVICE) + 1
    fake = maker(torch.randn(128, 16, device=DEVICE))
    of_judge.zero_grad()
    (softplus(-judge(real)).mean() + softplus(judge(fake.detach())).mean()).backward()
    of_judge.step()
    of_maker.zero_grad()
    softplus(-judge(fake)).mean().backward()
    of_maker.step()
