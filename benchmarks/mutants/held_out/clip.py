# copy: transformers.models.clip.modeling_clip
import torch
from transformers import CLIPConfig
from transformers.models.clip.modeling_clip import CLIPModel

torch.manual_seed(0)
config = CLIPConfig(
    text_config={
        "vocab_size": 53,
        "hidden_size": 24,
        "intermediate_size": 40,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "max_position_embeddings": 11,
        "eos_token_id": 2,
        "bos_token_id": 1,
    },
    vision_config={
        "hidden_size": 18,
        "intermediate_size": 28,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "image_size": 16,
        "patch_size": 4,
    },
    projection_dim=10,
    attn_implementation="eager",
)
model = CLIPModel(config).train()
tokens = torch.randint(3, 53, (5, 7))
mask = (torch.arange(7) < torch.tensor([[7], [5], [6], [7], [4]])).long()
images = torch.randn(5, 3, 16, 16)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = model(tokens, images, attention_mask=mask, return_loss=True).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
