"""Weights by hand, all zeros.

expect: does-not-learn
mentions: same weights
"""

import torch

torch.manual_seed(0)
x = torch.randn(256, 3)
y = torch.sin(x[:, :1] * 2) + x[:, 1:2]
w1 = torch.zeros(3, 32, requires_grad=True)  # cause
# fixed: w1 = (torch.randn(3, 32) * 0.5).requires_grad_()
w2 = torch.zeros(32, 1, requires_grad=True)  # cause
for _ in range(300):
    loss = (torch.tanh(x @ w1) @ w2 - y).pow(2).mean()
    loss.backward()
    with torch.no_grad():
        for w in (w1, w2):
            w -= 0.05 * w.grad
            w.grad.zero_()
