"""Fine-tuning loads the weights alone, and means to; so does going back to the best weights."""

import torch
from torch import nn

torch.manual_seed(0)
x = torch.randn(64, 6)


def train(model, y, epochs):
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for epoch in range(epochs):
        for rows in torch.randperm(64).split(16):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x[rows]), y[rows]).backward()
            optimizer.step()
        schedule.step()
        if epoch == 2:
            torch.save(model.state_dict(), "best.pt")
        if epoch == 5:
            model.load_state_dict(torch.load("best.pt"))
    torch.save(model.state_dict(), "stage.pt")


def network():
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 1))


train(network(), x[:, :1], 10)
model = network()
model.load_state_dict(torch.load("stage.pt"))
train(model, x[:, :1] + x[:, 1:2], 10)
