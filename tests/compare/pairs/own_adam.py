"""Adam is written by hand, and corrects its second moment with the first one's decay."""

import torch
from torch import nn


class Adam:
    def __init__(self, weights, rate, b1=0.9, b2=0.99):
        self.weights, self.rate, self.b1, self.b2, self.t = list(weights), rate, b1, b2, 0
        self.m = [torch.zeros_like(w) for w in self.weights]
        self.v = [torch.zeros_like(w) for w in self.weights]

    @torch.no_grad()
    def step(self):
        self.t += 1
        for i, w in enumerate(self.weights):
            self.m[i] = self.b1 * self.m[i] + (1 - self.b1) * w.grad
            self.v[i] = self.b2 * self.v[i] + (1 - self.b2) * w.grad**2
            m_hat = self.m[i] / (1 - self.b1**self.t)
            v_hat = self.v[i] / (1 - self.b1**self.t)  # cause
            # fixed: v_hat = self.v[i] / (1 - self.b2**self.t)
            w -= self.rate * m_hat / (v_hat.sqrt() + 1e-8)
            w.grad = None


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 10), nn.ELU(), nn.Linear(10, 1))
points = torch.randn(20, 4)
lengths = points.square().sum(1).sqrt()
adam = Adam(model.parameters(), 0.01)
for _ in range(10):
    error = nn.functional.l1_loss(model(points)[:, 0], lengths)
    error.backward()
    adam.step()
print(f"{error.item():.6f}")
