import torch
from torch import nn

torch.manual_seed(0)
embed = nn.Embedding(20, 16)
attention = nn.MultiheadAttention(16, 4, batch_first=True)
head = nn.Linear(16, 20)
tokens = torch.randint(20, (3, 7))
mask = nn.Transformer.generate_square_subsequent_mask(6)
opt = torch.optim.SGD([*embed.parameters(), *attention.parameters(), *head.parameters()], 0.3)
for _ in range(4):
    h = embed(tokens[:, :-1])
    h = h + attention(h, h, h, attn_mask=mask)[0]
    loss = nn.functional.cross_entropy(head(h).transpose(1, 2), tokens[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(loss.item())
