"""The rows are cut before training starts, and the trainer's own collator only stacks them.

expect: non-finite-value
mentions: every label is -100
"""

import torch
from prepare import prepare
from settings import Settings
from transformers import Trainer, TrainingArguments


class Bigram(torch.nn.Embedding):
    def forward(self, input_ids, labels):
        scores = super().forward(input_ids).transpose(1, 2)
        return {"loss": torch.nn.functional.cross_entropy(scores, labels)}


settings = Settings()
arguments = TrainingArguments(
    "out", per_device_train_batch_size=settings.batch_size, save_strategy="no", use_cpu=True
)
Trainer(Bigram(10, 10), arguments, train_dataset=prepare(settings)).train()
