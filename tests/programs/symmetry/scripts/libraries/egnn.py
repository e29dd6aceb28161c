"""egnn-pytorch denoises padded chains, and the script bounds the step of each coordinate.

expect: componentwise-nonlinearity
flags: --group E3
reads: noisy=point 1=point
"""

import torch
from egnn_pytorch import EGNN_Network

torch.manual_seed(0)
net = EGNN_Network(num_tokens=5, dim=8, depth=2, num_nearest_neighbors=4, norm_coors=True)
optimizer = torch.optim.Adam(net.parameters(), 1e-2)


def denoise(tokens, noisy, mask):
    _, moved = net(tokens, noisy, mask=mask)
    step = moved - noisy
    step = step.tanh()  # cause
    # fixed: step = step / (1 + step.square().sum(-1, keepdim=True))
    return noisy + step


for _ in range(10):
    tokens, clean = torch.randint(5, (2, 9)), torch.randn(2, 9, 3).cumsum(1)
    mask = torch.arange(9) < torch.tensor([[9], [7]])
    guess = denoise(tokens, clean + torch.randn_like(clean), mask)
    optimizer.zero_grad()
    (guess - clean)[mask].square().mean().backward()
    optimizer.step()
