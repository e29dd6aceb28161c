import torch
from torch import nn

torch.manual_seed(0)
text = "the quick brown fox jumps over the lazy dog " * 3
chars = sorted(set(text))
ids = torch.tensor([chars.index(c) for c in text])
model = nn.Sequential(nn.Embedding(len(chars), 12), nn.Linear(12, len(chars)))
opt = torch.optim.Adam(model.parameters(), 0.05)
for step in range(10):
    loss = nn.functional.cross_entropy(model(ids[:-1]), ids[1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
out = [0]
for _ in range(30):
    probs = torch.softmax(model(torch.tensor(out[-1])) / 0.7, -1)
    out.append(torch.multinomial(probs, 1).item())
print("".join(chars[i] for i in out))
