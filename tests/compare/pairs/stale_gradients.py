"""Each optimizer now clears its gradients after its step, so the critic keeps the generator's."""

import torch
from torch import nn


def descend(optimizer, loss):
    # added: optimizer.zero_grad()
    loss.backward()  # cause
    optimizer.step()
    optimizer.zero_grad()  # cause


def judged(scores, answer):
    return nn.functional.binary_cross_entropy_with_logits(scores, torch.full_like(scores, answer))


torch.manual_seed(0)
generator = nn.Linear(2, 3)
critic = nn.Sequential(nn.Linear(3, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))
optimizers = [torch.optim.Adam(one.parameters(), lr=0.01) for one in (critic, generator)]
for _ in range(5):
    real = 2 + torch.randn(8, 3)
    fake = generator(torch.randn(8, 2))
    critic_loss = judged(critic(real), 1.0) + judged(critic(fake.detach()), 0.0)
    descend(optimizers[0], critic_loss)
    generator_loss = judged(critic(fake), 1.0)
    descend(optimizers[1], generator_loss)
    print(f"{critic_loss.item():.5f} {generator_loss.item():.5f}")
