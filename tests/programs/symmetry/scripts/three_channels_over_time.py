"""Weights along time keep three channels apart, which is no sign that these are x, y and z."""

import torch
from torch import nn


class Forecast(nn.Module):
    def __init__(self):
        super().__init__()
        self.over_time = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 4))

    def forward(self, series):
        return self.over_time(series.mT).mT + series[:, -1:]


torch.manual_seed(0)
Forecast()(torch.randn(5, 12, 3))
