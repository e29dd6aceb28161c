import torch
from torch import nn

torch.manual_seed(3)
q = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 2))
opt = torch.optim.RMSprop(q.parameters(), 1e-2)
for step in range(8):
    s, s2, r, a = torch.randn(12, 4), torch.randn(12, 4), torch.rand(12), torch.randint(2, (12, 1))
    with torch.no_grad():
        target = r + 0.9 * q(s2).max(1).values
    loss = nn.functional.smooth_l1_loss(q(s).gather(1, a).squeeze(1), target)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(f"{loss.item():.6f}")
