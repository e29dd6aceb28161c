# copy: transformers.models.gpt_neox.modeling_gpt_neox
import torch
from transformers import GPTNeoXConfig
from transformers.models.gpt_neox.modeling_gpt_neox import GPTNeoXForCausalLM

torch.manual_seed(0)
config = GPTNeoXConfig(
    vocab_size=53,
    hidden_size=48,
    intermediate_size=40,
    num_hidden_layers=2,
    num_attention_heads=3,
    initializer_range=0.2,
    attn_implementation="eager",
)
model = GPTNeoXForCausalLM(config).train()
tokens = torch.randint(3, 53, (5, 7))
mask = (torch.arange(7) < torch.tensor([[7], [5], [6], [7], [4]])).long()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(tokens, attention_mask=mask, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
