"""A plain function cuts pairs off with no envelope, and trains a list of weights.

expect: cutoff-jump
flags: --group E3
reads: x=point 1=invariant 2=vector
"""

import torch

torch.manual_seed(0)
weights = [torch.randn(1, 9, requires_grad=True), torch.randn(9, 1, requires_grad=True)]
optimizer = torch.optim.SGD(weights, 1e-4)


def predict(x):
    x = x.detach().requires_grad_()
    squares = (x[:, :, None] - x[:, None]).square().sum(-1, keepdim=True)
    weight = squares < 4  # cause
    # fixed: weight = (squares < 4) * (1 - squares / 4) ** 2
    energy = ((squares @ weights[0]).tanh() @ weights[1] * weight).sum((1, 2, 3))
    return energy, -torch.autograd.grad(energy.sum(), x, create_graph=True)[0]


def loss_of(x, forces):
    return (predict(x)[1] - forces).square().mean()


for _ in range(3):
    optimizer.zero_grad()
    loss_of(torch.randn(2, 6, 3), torch.randn(2, 6, 3)).backward()
    optimizer.step()
