import torch

torch.manual_seed(0)
table = torch.randn(12, 12)
tok, out = 0, []
for _ in range(25):
    logits = table[tok].clone()
    logits[logits < logits.topk(4).values[-1]] = -float("inf")
    tok = torch.multinomial(logits.softmax(0), 1).item()
    out.append(tok)
print(out)
