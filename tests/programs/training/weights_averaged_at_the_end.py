"""The last fifth of the run moves the rate once an epoch, towards that of weight averaging."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.swa_utils import SWALR, AveragedModel

torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer, average = torch.optim.Adam(model.parameters(), lr=1e-3), AveragedModel(model)
for epoch in range(10):
    if epoch == 8:
        optimizer.param_groups[0]["initial_lr"] = 0.05  # as Lightning's callback sets it
        schedule = SWALR(optimizer, swa_lr=0.05)
    for x in torch.randn(20, 8, 4):
        optimizer.zero_grad()
        F.mse_loss(model(x), x[:, :1]).backward()
        optimizer.step()
    if epoch >= 8:
        average.update_parameters(model)
        schedule.step()
print(average.module.weight.sum().item())
