"""MAML: a step of descent inside each task, and the tasks' gradients summed."""

import torch
from torch import nn
from torch.func import functional_call

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(1, 24), nn.ReLU(), nn.Linear(24, 1))
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
for _ in range(60):
    optimizer.zero_grad()
    for height, phase in torch.rand(4, 2) * 3:
        x = 10 * torch.rand(20, 1) - 5
        y, own = height * (x + phase).sin(), dict(model.named_parameters())
        inner = nn.functional.mse_loss(model(x[:10]), y[:10])
        slopes = torch.autograd.grad(inner, [*own.values()], create_graph=True)
        fast = {name: own[name] - 0.01 * slope for name, slope in zip(own, slopes, strict=True)}
        nn.functional.mse_loss(functional_call(model, fast, x[10:]), y[10:]).backward()
    optimizer.step()
