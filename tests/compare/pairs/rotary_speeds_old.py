import torch
from torch import nn

torch.manual_seed(0)
T, D = 6, 8
wq, wk, wv = (nn.Linear(16, 16, bias=False) for _ in range(3))
freqs = torch.polar(
    torch.ones(T, D // 2),
    torch.outer(torch.arange(T).float(), 10000 ** (-torch.arange(0, D, 2) / D)),
)


def rope(x):
    z = torch.view_as_complex(x.reshape(2, T, 2, D // 2, 2))
    return torch.view_as_real(z * freqs[:, None]).flatten(3).transpose(1, 2)


x = torch.randn(2, T, 16)
out = nn.functional.scaled_dot_product_attention(
    rope(wq(x)), rope(wk(x)), wv(x).view(2, T, 2, D).transpose(1, 2), is_causal=True
)
print(f"{out.abs().sum().item():.5f}")
