"""A Wasserstein critic that reads the spread of its batch, with a gradient penalty."""

import torch
from torch import nn


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Sequential(nn.Linear(2, 16), nn.SiLU()), nn.Linear(17, 1)

    def forward(self, x):
        h = self.body(x)
        return self.head(torch.cat([h, h.std(0).mean().expand(len(h), 1)], 1))


torch.manual_seed(0)
maker, critic = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 2)), Critic()
of_maker, of_critic = (torch.optim.Adam(m.parameters(), 1e-3, (0.0, 0.9)) for m in (maker, critic))
for step in range(200):
    real, fake = torch.randn(32, 2) * 0.5 + 1, maker(torch.randn(32, 3))
    mixed = torch.lerp(real, fake.detach(), torch.rand(32, 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
    gap = critic(fake.detach()).mean() - critic(real).mean()
    of_critic.zero_grad()
    (gap + 10 * (slope.norm(dim=1) - 1).square().mean()).backward()
    of_critic.step()
    if step % 4 == 3:
        of_maker.zero_grad()
        (-critic(fake).mean()).backward()
        of_maker.step()
