"""A state-space model has a method for one step, which reads its state before the update.

expect: cache-mismatch
flags: --only cache-mismatch
"""

import torch
from torch import nn

torch.manual_seed(0)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.into, self.out = nn.Linear(2, 6), nn.Linear(6, 2)
        self.rate = nn.Parameter(torch.randn(6))

    def forward(self, series):
        lags = torch.arange(series.shape[1])
        lags = lags[:, None] - lags
        kernel = self.rate.sigmoid() ** lags.clamp(min=0)[..., None] * (lags >= 0)[..., None]
        return self.out(torch.einsum("tsd,bsd->btd", kernel, self.into(series)).tanh())

    def step(self, point, state):
        new = self.rate.sigmoid() * state + self.into(point)
        return self.out(state.tanh()), new  # cause
        # fixed: return self.out(new.tanh()), new


model = Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for _ in range(5):
    series = torch.randn(8, 11, 2)
    optimizer.zero_grad()
    (model(series[:, :-1]) - series[:, 1:]).square().mean().backward()
    optimizer.step()
state = torch.zeros(4, 6)
with torch.no_grad():
    for point in series[:4, :8].unbind(1):
        guess, state = model.step(point, state)
