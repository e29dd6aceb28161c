"""A small GPT-2 samples 40 tokens at each step, with its cache."""

import torch
from clock import DEVICE, timed_steps
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
special = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
config = GPT2Config(vocab_size=2000, n_embd=64, n_layer=2, n_head=4, **special)
model = GPT2LMHeadModel(config).to(DEVICE).eval()
for _ in timed_steps(40, warm_up=50):
    prompt = torch.randint(1, 2000, (1, 8), device=DEVICE)
    mask = torch.ones_like(prompt)
    model.generate(prompt, attention_mask=mask, do_sample=True, min_length=48, max_length=48)
