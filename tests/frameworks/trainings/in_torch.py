import numpy as np
import torch
from torch import nn


def train():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 1)).float()
    model.load_state_dict(model.state_dict())
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.9)
    x = torch.from_numpy(np.linspace(-1, 1, 160, dtype="float32").reshape(40, 4))
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x[:, :1]), 1)
    losses = []
    for x, y in loader:
        loss = nn.functional.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    schedule.step()

    def closure():
        optimizer.zero_grad()
        model(x).sum().backward()

    optimizer.step(closure)
    with torch.no_grad():
        return losses, model.eval()(x).tolist(), torch.rand(1).item()


def go_wrong():
    weight = torch.ones(2, requires_grad=True)
    (weight - 2).log().sum().backward()  # cause
