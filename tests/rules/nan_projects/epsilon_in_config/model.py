import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, width, eps):
        super().__init__()
        self.eps = eps
        self.out = nn.Linear(width, 1)

    def forward(self, x):
        return self.out(x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.eps))
