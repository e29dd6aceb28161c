import torch
from torch import nn

torch.manual_seed(0)
norms = [nn.LayerNorm(12) for _ in range(3)]
mlps = [nn.Sequential(nn.Linear(12, 24), nn.GELU(), nn.Linear(24, 12)) for _ in range(3)]
x = torch.randn(5, 12) * 3
for norm, mlp in zip(norms, mlps, strict=True):
    x = x + mlp(norm(x))
print(f"{x.square().mean().item():.6f}")
