"""The settings move into a dataclass, where the weight of one term is copied wrongly."""

from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class Config:
    latent: int = 4
    rate: float = 0.01
    beta: float = 0.025  # cause
    # fixed: beta: float = 0.25


class Autoencoder(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.encoder = nn.Linear(10, 2 * config.latent)
        self.decoder = nn.Linear(config.latent, 10)

    def loss(self, x):
        code = self.encoder(x)
        mean, log_variance = code[:, :4], code[:, 4:]
        deviation = log_variance.div(2).exp()
        sample = torch.addcmul(mean, deviation, torch.randn(len(x), 4))
        divergence = (mean.square() + deviation.square() - 1 - log_variance).mean() / 2
        error = nn.functional.binary_cross_entropy(self.decoder(sample).sigmoid(), x)
        return error + self.config.beta * divergence


torch.manual_seed(0)
config = Config()
model = Autoencoder(config)
optimizer = torch.optim.Adam(model.parameters(), config.rate)
rows = torch.rand(32, 10)
for number in range(5):
    total = model.loss(rows)
    optimizer.zero_grad()
    total.backward()
    optimizer.step()
    print(f"{number} {total.item():.5f}")
