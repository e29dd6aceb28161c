import torch


def contrastive(first, second, temperature):
    scores = first @ second.T / temperature
    return torch.nn.functional.cross_entropy(scores, torch.arange(len(scores)))
