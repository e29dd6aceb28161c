# copy: transformers.models.xlnet.modeling_xlnet
import torch
from transformers import XLNetConfig
from transformers.models.xlnet.modeling_xlnet import XLNetLMHeadModel

torch.manual_seed(0)
config = XLNetConfig(vocab_size=53, d_model=24, n_layer=2, n_head=4, d_inner=40)
model = XLNetLMHeadModel(config).train()
tokens = torch.randint(3, 53, (5, 7))
mask = (torch.arange(7) < torch.tensor([[7], [5], [6], [7], [4]])).long()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(tokens, attention_mask=mask, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
