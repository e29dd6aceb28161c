import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

WORDS = ["<pad>", "add", "one", "and", "two", "please", "three"]


def make_tokenizer():
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<pad>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>")


class Answers(torch.utils.data.Dataset):
    def __init__(self, pairs):
        self.pairs, self.tokenizer = pairs, make_tokenizer()

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, number):
        question, answer = self.pairs[number]
        encoded = self.tokenizer(
            f"{question} {answer}",
            max_length=5,  # cause
            # fixed: max_length=8,
            truncation=True,
            padding="max_length",
        )
        ids = torch.tensor(encoded["input_ids"])
        labels = ids.clone()
        labels[: len(question.split())] = -100
        return ids, labels
