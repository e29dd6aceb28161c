"""A 4-layer GPT-2 or, with `lengths`, a small one that sees a new length at each step."""

import sys

import torch
from clock import DEVICE, timed_steps
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
torch.autograd.set_detect_anomaly("anomaly" in sys.argv)
varies = "lengths" in sys.argv
width, layers, steps = (64, 2, 300) if varies else (256, 4, 20 if DEVICE == "cpu" else 300)
special = {"bos_token_id": 0, "eos_token_id": 0}
config = GPT2Config(vocab_size=2000, n_embd=width, n_layer=layers, n_head=4, **special)
model = GPT2LMHeadModel(config).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
for step in timed_steps(steps, warm_up=5):
    tokens = torch.randint(
        0, 2000, (4, 16 + step * 37 % 101) if varies else (8, 128), device=DEVICE
    )
    model(input_ids=tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
