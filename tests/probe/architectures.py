"""Trains a tiny transformers model, with a fault or none: `architectures.py NAME [FAULT]`."""

import sys

import torch
import transformers
from torch import nn

NAME, FAULT = (*sys.argv[1:], "")[:2]
TOKENS = {"vocab_size": 40, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
STACK = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, **TOKENS}
STACK |= {"intermediate_size": 32}
BOTH = {"d_model": 16, "decoder_start_token_id": 1, **TOKENS}
BART = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
CONFIGS = {
    "gpt2": {**STACK, "max_position_embeddings": 32},
    "llama": STACK,
    "mistral": {**STACK, "num_key_value_heads": 1, "sliding_window": 6},
    "mixtral": {**STACK, "num_key_value_heads": 1, "num_local_experts": 4},
    "gpt_neox": STACK,
    "mamba": {**TOKENS, "hidden_size": 16, "num_hidden_layers": 2, "state_size": 4},
    "bert": STACK,
    "roberta": STACK,
    "t5": {**BOTH, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2},
    "bart": BOTH | {f"{s}coder_{key}": n for key, n in BART.items() for s in ("en", "de")},
}
torch.manual_seed(0)
config = transformers.AutoConfig.for_model(NAME, **CONFIGS[NAME])


def sentences(side="right"):
    rows = [torch.randint(2, 40, (int(length),)) for length in torch.randint(4, 14, (8,))]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=side)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = transformers.AutoModel.from_config(config), nn.Linear(16, 2)

    def forward(self, ids, mask):
        given = None if FAULT == "mask" else mask
        states = self.encoder(ids, attention_mask=given).last_hidden_state  # mask
        if FAULT == "pooling":
            return self.head(states.mean(1))  # pooling
        return self.head((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def classify():
    ids = sentences()
    return nn.functional.cross_entropy(model(ids, ids != 0), ids[:, 0] % 2)


def continue_text():
    ids = sentences("left" if NAME == "mamba" else "right")
    mask = (ids != 0).long()
    if FAULT == "mask" and NAME == "mamba":
        mask = None
    elif FAULT == "mask":  # a mask with four axes takes the place of the causal one
        mask = mask.bool()[:, None, None].expand(-1, 1, ids.shape[1], -1)
    return model(ids, attention_mask=mask, labels=ids.masked_fill(ids == 0, -100)).loss  # mask


def translate():
    ids, labels = sentences(), sentences()
    mask = ids == 0 if FAULT == "mask" else ids != 0
    return model(ids, mask.long(), labels=labels.masked_fill(labels == 0, -100)).loss  # mask


def generate_badly(prompt):
    """Forgets where it is, or for a model with no positions, what came before the last step."""
    name = "cache_params" if NAME == "mamba" else "past_key_values"
    outputs = model(prompt, use_cache=True)
    for _ in range(4):
        fresh = outputs.logits[:, -1:].argmax(-1)
        given = {name: outputs[name], "position_ids": torch.zeros_like(fresh)}
        outputs = model(fresh, use_cache=True, **({} if NAME == "mamba" else given))  # cache


if NAME in ("bert", "roberta"):
    model, loss = Classifier(), classify
elif config.is_encoder_decoder:
    model, loss = transformers.AutoModelForSeq2SeqLM.from_config(config), translate
else:
    model, loss = transformers.AutoModelForCausalLM.from_config(config), continue_text
optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
model.train()
for _ in range(4):
    optimizer.zero_grad()
    loss().backward()
    optimizer.step()
model.eval()
with torch.no_grad():
    if FAULT == "cache":
        generate_badly(torch.randint(2, 40, (2, 4)))
    elif hasattr(model, "generate"):
        model.generate(torch.randint(2, 40, (2, 4)), max_new_tokens=5)
