# copy: transformers.models.gpt2.modeling_gpt2
import torch
from transformers import GPT2Config
from transformers.models.gpt2.modeling_gpt2 import GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(
    vocab_size=53,
    n_positions=19,
    n_embd=24,
    n_layer=2,
    n_head=4,
    n_inner=40,
    attn_implementation="eager",
)
model = GPT2LMHeadModel(config).train()
tokens = torch.randint(3, 53, (5, 7))
mask = (torch.arange(7) < torch.tensor([[7], [5], [6], [7], [4]])).long()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(tokens, attention_mask=mask, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
