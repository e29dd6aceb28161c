"""A baseline is scored in eval mode, and the model is then trained with its dropout off.

expect: wrong-mode
"""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
x = torch.randn(32, 4)
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.3), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters())
model.eval()  # cause
with torch.no_grad():
    print(F.mse_loss(model(x), x[:, :1]).item())
# added: model.train()
for _ in range(8):
    optimizer.zero_grad()
    F.mse_loss(model(x), x[:, :1]).backward()
    optimizer.step()
