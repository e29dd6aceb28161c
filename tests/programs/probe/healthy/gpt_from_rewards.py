"""GPT-2 samples with its cache, and is rewarded for even tokens."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "vocab_size": 12, "n_positions": 16}
drops = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
model = GPT2LMHeadModel(GPT2Config(**sizes, **drops, bos_token_id=0, eos_token_id=None))
optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
for _ in range(25):
    prompts = torch.randint(1, 12, (16, 2))
    seen = torch.ones_like(prompts)
    texts = model.generate(prompts, attention_mask=seen, max_new_tokens=5, do_sample=True)
    reward = (texts[:, 2:] % 2 == 0).float().mean(1)
    scores = model(texts).logits[:, 1:-1].log_softmax(-1).gather(2, texts[:, 2:, None])
    optimizer.zero_grad()
    (-(reward - reward.mean()) * scores.sum((1, 2))).mean().backward()
    optimizer.step()
