import torch


def rows(count):
    for number in range(count):
        question = [1 + number % 5] * (3 if number < 60 else 9)
        yield {"ids": [*question, 7, 8], "labels": [-100] * len(question) + [7, 8]}


class Collator:
    def __init__(self, max_len):
        self.max_len = max_len

    def __call__(self, batch):
        ids = [row["ids"][: self.max_len] for row in batch]
        labels = [row["labels"][: self.max_len] for row in batch]
        return torch.tensor(ids), torch.tensor(labels)
