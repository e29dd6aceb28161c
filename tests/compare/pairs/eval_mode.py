"""The evaluation becomes a function, which leaves dropout on."""

import torch
from torch import nn


def fit(model, inputs, targets):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(20):
        optimizer.zero_grad()
        (model(inputs) - targets).pow(2).mean().backward()
        optimizer.step()


@torch.no_grad()
def score(model, inputs, targets):
    predicted = model(inputs)  # cause
    # fixed: predicted = model.eval()(inputs)
    return nn.functional.l1_loss(predicted, targets).item()


torch.manual_seed(0)
features = torch.randn(80, 6)
answers = torch.sin(features.sum(-1))[:, None]
layers = [nn.Linear(6, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 1)]
regressor = nn.Sequential(*layers)
fit(regressor, features[:60], answers[:60])
print(f"MAE on the test set: {score(regressor, features[60:], answers[60:]):.5f}")
