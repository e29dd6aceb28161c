"""A model in float16 overflows in a script that only predicts, and prints the result.

expect: non-finite-value
mentions: a result is NaN; overflows float16
"""

import torch
from torch import nn

torch.manual_seed(0)


class Norm(nn.Module):
    def forward(self, x):
        return x.pow(2) / x.pow(2).sum(-1, keepdim=True)  # cause
        # fixed: return nn.functional.normalize(x.float()).pow(2).half()


net = nn.Sequential(nn.Linear(8, 64), Norm(), nn.Linear(64, 10)).half().eval()
with torch.inference_mode():
    p = net((torch.randn(4, 8) * 300).half()).softmax(-1)
print(p.max(1).values)
