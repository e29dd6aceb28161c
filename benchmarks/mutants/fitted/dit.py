# copy: diffusers.models.transformers.dit_transformer_2d
# copy: diffusers.models.attention
# copy: diffusers.models.normalization
# copy: diffusers.models.embeddings
import torch
from diffusers.models.transformers.dit_transformer_2d import DiTTransformer2DModel

torch.manual_seed(0)
model = DiTTransformer2DModel(
    num_attention_heads=4,
    attention_head_dim=7,
    in_channels=3,
    num_layers=2,
    sample_size=12,
    patch_size=2,
    num_embeds_ada_norm=11,
)
images, noise = torch.randn(2, 5, 3, 12, 12)
times, labels = torch.randint(1000, (5,)), torch.randint(11, (5,))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for _ in range(2):
    loss = torch.nn.functional.mse_loss(model(images + noise, times, labels).sample, noise)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
