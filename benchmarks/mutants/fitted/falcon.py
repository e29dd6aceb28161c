# copy: transformers.models.falcon.modeling_falcon
import torch
from transformers import FalconConfig
from transformers.models.falcon.modeling_falcon import FalconForCausalLM

torch.manual_seed(0)
config = FalconConfig(
    vocab_size=53,
    hidden_size=24,
    num_hidden_layers=2,
    num_attention_heads=4,
    attn_implementation="eager",
)
model = FalconForCausalLM(config).train()
tokens = torch.randint(3, 53, (5, 7))
mask = (torch.arange(7) < torch.tensor([[7], [5], [6], [7], [4]])).long()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(tokens, attention_mask=mask, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
