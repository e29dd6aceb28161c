"""The trainer builds the optimizer itself, with a rate from the config that is too high.

expect: divergence
mentions: diverged
"""

from pathlib import Path

import torch
import yaml
from transformers import Trainer, TrainingArguments


class Regressor(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x) - labels).square().mean()}


settings = yaml.safe_load(Path("run.yaml").read_text())
torch.manual_seed(0)
rows = [{"x": x, "labels": x[:1]} for x in torch.randn(64, 6)]
arguments = TrainingArguments(
    "out", optim="sgd", max_grad_norm=0, save_strategy="no", use_cpu=True, **settings["training"]
)
Trainer(Regressor(6, 1), arguments, train_dataset=rows).train()
