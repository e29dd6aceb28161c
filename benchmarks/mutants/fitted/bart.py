# copy: transformers.models.bart.modeling_bart
import torch
from transformers import BartConfig
from transformers.models.bart.modeling_bart import BartForConditionalGeneration

torch.manual_seed(0)
config = BartConfig(
    vocab_size=53,
    d_model=24,
    encoder_layers=1,
    decoder_layers=2,
    encoder_attention_heads=4,
    decoder_attention_heads=2,
    encoder_ffn_dim=40,
    decoder_ffn_dim=36,
    max_position_embeddings=19,
    attn_implementation="eager",
)
model = BartForConditionalGeneration(config).train()
tokens = torch.randint(3, 53, (5, 7))
mask = (torch.arange(7) < torch.tensor([[7], [5], [6], [7], [4]])).long()
labels = torch.randint(3, 53, (5, 9))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(tokens, attention_mask=mask, labels=labels).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
