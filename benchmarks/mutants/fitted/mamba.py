# copy: transformers.models.mamba.modeling_mamba
import torch
from transformers import MambaConfig
from transformers.models.mamba.modeling_mamba import MambaForCausalLM

torch.manual_seed(0)
config = MambaConfig(
    vocab_size=53,
    hidden_size=20,
    state_size=6,
    num_hidden_layers=2,
    conv_kernel=3,
    time_step_rank=4,
)
model = MambaForCausalLM(config).train()
tokens = torch.randint(3, 53, (5, 7))
mask = (torch.arange(7) < torch.tensor([[7], [5], [6], [7], [4]])).long()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(tokens, attention_mask=mask, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
