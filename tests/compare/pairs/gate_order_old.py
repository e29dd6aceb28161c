import torch
from torch import nn

torch.manual_seed(0)
lstm = nn.LSTM(3, 5, batch_first=True)
x = torch.randn(4, 6, 3)
print(f"{lstm(x)[0][:, -1].sum().item():.6f}")
