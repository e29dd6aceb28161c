# copy: transformers.models.deberta_v2.modeling_deberta_v2
import torch
from transformers import DebertaV2Config
from transformers.models.deberta_v2.modeling_deberta_v2 import DebertaV2ForTokenClassification

torch.manual_seed(0)
config = DebertaV2Config(
    vocab_size=53,
    hidden_size=24,
    intermediate_size=40,
    num_hidden_layers=2,
    num_attention_heads=4,
    max_position_embeddings=19,
    relative_attention=True,
    pos_att_type=["p2c", "c2p"],
    position_buckets=8,
    num_labels=9,
    initializer_range=0.2,
)
model = DebertaV2ForTokenClassification(config).train()
tokens = torch.randint(3, 53, (5, 7))
mask = (torch.arange(7) < torch.tensor([[7], [5], [6], [7], [4]])).long()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(tokens, attention_mask=mask, labels=tokens % 9).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
