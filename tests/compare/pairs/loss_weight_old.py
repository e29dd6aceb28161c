import torch
from torch import nn

torch.manual_seed(0)
enc, dec = nn.Linear(10, 8), nn.Linear(4, 10)
opt = torch.optim.Adam([*enc.parameters(), *dec.parameters()], 1e-2)
data = torch.rand(32, 10)
for step in range(5):
    mu, logvar = enc(data).chunk(2, 1)
    z = mu + torch.randn_like(mu) * torch.exp(0.5 * logvar)
    rec = nn.functional.binary_cross_entropy_with_logits(dec(z), data)
    kl = -0.5 * torch.mean(1 + logvar - mu**2 - logvar.exp())
    loss = rec + 0.25 * kl
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{step} {loss.item():.5f}")
