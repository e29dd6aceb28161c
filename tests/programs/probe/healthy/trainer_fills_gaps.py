"""A masked language model under Trainer: it reads both ways, and most labels are its inputs."""

import torch
from transformers import BertConfig, BertForMaskedLM, Trainer, TrainingArguments

torch.manual_seed(0)
texts = [(int(torch.randint(12, ())) + torch.arange(4 + n % 6)) % 12 + 2 for n in range(192)]


def collate(rows):
    words = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    hidden = (torch.rand(words.shape) < 0.3) & (words > 0)
    return {
        "input_ids": words.masked_fill(hidden, 1),
        "attention_mask": (words > 0).long(),
        "labels": words.masked_fill(~hidden, -100),
    }


sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
model = BertForMaskedLM(BertConfig(vocab_size=14, num_hidden_layers=1, **sizes))
quiet = {"report_to": "none", "disable_tqdm": True, "use_cpu": True, "save_strategy": "no"}
options = TrainingArguments("out", learning_rate=5e-3, eval_strategy="epoch", **quiet)
Trainer(model, options, collate, texts[:160], texts[160:]).train()
