import torch
from torch import nn

torch.manual_seed(0)
rnn, head = nn.GRU(3, 8, batch_first=True), nn.Linear(8, 1)
params = [*rnn.parameters(), *head.parameters()]
opt = torch.optim.SGD(params, 0.1)
for _ in range(5):
    x = torch.randn(6, 5, 3)
    loss = ((head(rnn(x)[0][:, -1]) - 3 * x.sum((1, 2))[:, None]) ** 2).mean()
    opt.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(params, 1.0)
    opt.step()
    print(f"{loss.item():.4f}")
