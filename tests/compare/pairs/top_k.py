"""Top-k sampling becomes a function, which leaves out the kth token too."""

import torch


def keep_best(logits, k):
    least = logits.sort(descending=True).values[k - 1]
    dropped = logits <= least  # cause
    # fixed: dropped = logits < least
    return logits.masked_fill(dropped, -torch.inf)


def sample(transitions, count):
    tokens = [0]
    for _ in range(count):
        chances = torch.softmax(keep_best(transitions[tokens[-1]], 4), dim=-1)
        tokens.append(int(chances.multinomial(1)))
    return tokens[1:]


torch.manual_seed(0)
print(sample(torch.randn(12, 12), 25))
