import torch
from torch import nn

torch.manual_seed(0)
G, D = nn.Linear(2, 3), nn.Sequential(nn.Linear(3, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))
og, od = torch.optim.Adam(G.parameters(), 1e-2), torch.optim.Adam(D.parameters(), 1e-2)
sp = nn.functional.softplus
for i in range(5):
    real, fake = torch.randn(8, 3) + 2, G(torch.randn(8, 2))
    ld = sp(-D(real)).mean() + sp(D(fake.detach())).mean()
    od.zero_grad()
    ld.backward()
    od.step()
    lg = sp(-D(fake)).mean()
    og.zero_grad()
    lg.backward()
    og.step()
    print(f"{ld.item():.5f} {lg.item():.5f}")
